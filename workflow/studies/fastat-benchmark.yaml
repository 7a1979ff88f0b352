# Every method under one protocol, that of the FastAT Benchmark (github.com/fzjcdt/FastAT_Benchmark).
studies:
  all-methods:
    title: All methods on CIFAR-10, under the FastAT Benchmark's protocol
    standalone: true
    data: cifar10
    backbone: resnet18
    recipe: fastat-benchmark
    set: {confidence: 0.64} # PyTorch's label_smoothing=0.4, for ten classes
    seeds: [0, 1, 2]
    checkpoints: [best]
    attacks: [pgd-10, autoattack]
    methods: # under one recipe, fastadv is fgsm-rs
      - standard
      - fgsm-at
      - fgsm-rs
      - pgd-at
      - {method: free-at, set: {epochs: 25}}
      - fgsm-ga
      - fgsm-ckpt
      - gat
      - nuat
      - fgsm-bp
      - fgsm-ep
      - fgsm-mep
      - fastadv-plus
      - fastadv-w
      - n-fgsm
      - {method: aaer, label: aaer, set: {confidence: 1}}
      - elle
      - atas
      - fgsm-pgk
      - fgsm-uap
      - {method: liet, label: liet, set: {confidence: 0.4}}
      - trades
      - {method: sprint, label: sprint without its recipe}
    figures: [robustness-time]
    notes:
      - The protocol is the benchmark's, but each method has fastat's steps and constants, so these are no replication of its figures.
      - FGSM-PGK steers its own average, with a decay of 0.999.
