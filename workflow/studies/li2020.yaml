# Li et al. 2020, Towards Understanding Fast Adversarial Training (arXiv:2006.03089).
# A run or an evaluation that two studies share is made once.
studies:
  li-table-1: &table-1
    title: "Li 2020, Table 1: CIFAR-10"
    published: {paper: li2020, table: "1"}
    data: cifar10
    backbone: preact-resnet18
    recipe: li
    seeds: [0, 1, 2, 3, 4]
    attacks: [pgd-50x10]
    methods:
      - &pgd {method: pgd-at, label: PGD-AT, published: PGD-AT}
      - &fast {method: fastadv, label: FastAdv, published: FastAdv, recipe: li-cyclic}
      - &plus {method: fastadv-plus, label: FastAdv+, published: FastAdv+}
      - &warm {method: fastadv-w, label: FastAdvW 4-8, published: FastAdvW, set: {early_eps: 4/255}}
    notes:
      - &which-w The paper does not say which FastAdvW its tables show; the context suggests 4-8. Ours trains to the end, where the paper's stopped early.

  li-table-2:
    <<: *table-1
    title: "Li 2020, Table 2: larger models and data sets"
    published: {paper: li2020, table: "2"}
    backbone: wrn-34-10
    methods:
      - *pgd
      - &free {method: free-at, label: Free-AT, published: Free-AT, set: {epochs: 25}}
      - *fast
      - *plus
      - *warm
      - {<<: *pgd, data: cifar100}
      - {<<: *free, data: cifar100}
      - {<<: *fast, data: cifar100}
      - {<<: *plus, data: cifar100}
      - {<<: *warm, data: cifar100}
      - {<<: *pgd, data: tiny-imagenet, backbone: resnet50}
      - {<<: *free, data: tiny-imagenet, backbone: resnet50}
      - {<<: *fast, data: tiny-imagenet, backbone: resnet50}
      - {<<: *plus, data: tiny-imagenet, backbone: resnet50}
      - {<<: *warm, data: tiny-imagenet, backbone: resnet50}

  li-table-3:
    <<: *table-1
    title: "Li 2020, Table 3: stronger and black-box attacks on CIFAR-10"
    published: {paper: li2020, table: "3"}
    seeds: [0]
    checkpoints: [best]
    attacks: [pgd-10, autoattack, transfer]
    methods:
      - *pgd
      - *fast
      - *plus
      - *warm
      - {<<: *pgd, backbone: wrn-34-10}
      - {<<: *fast, backbone: wrn-34-10}
      - {<<: *plus, backbone: wrn-34-10}
      - {<<: *warm, backbone: wrn-34-10}
    notes:
      - *which-w
      - The paper names no surrogate for its transfer attack. Ours is a PGD-AT model of the same backbone, from another seed.

  li-table-4:
    <<: *table-1
    title: "Li 2020, Table 4: FastAdv+ just after a recovery"
    published: {paper: li2020, table: "4"}
    checkpoints: [recovered]
    attacks: [pgd-10, pgd-50x10, cw, fab]
    methods: [*plus]
    notes:
      - The paper shows one model, and gives no settings for C&W or FAB. Ours are 20 PGD steps on the margin, and targeted FAB.

  li-table-5:
    <<: *table-1
    title: "Li 2020, Table 5: PGD training with an adjusted radius"
    published: {paper: li2020, table: "5"}
    methods:
      - *pgd
      - &adjusted {method: pgd-at, label: PGD-AT 4-8, published: PGD-AT-4-8, set: {early_eps: 4/255}}
    notes: []

  li-collapse-epochs: &figure
    title: "Li 2020: the epoch at which FGSM-RS collapses"
    data: cifar10
    backbone: preact-resnet18
    recipe: li
    seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24]
    attacks: []
    methods:
      - &rs {method: fgsm-rs, label: FGSM-RS}
    table: false
    figures: [collapse-epochs]

  li-collapse-detail:
    <<: *figure
    title: "Li 2020: a collapse and its recovery, within epochs"
    seeds: [0]
    set: {monitor_every: 10}
    methods: [*rs, *plus]
    figures: [collapse-detail]

  li-recovery:
    <<: *figure
    title: "Li 2020: no recovery, recovery, and recovery without a random start"
    seeds: [0]
    methods:
      - *rs
      - *plus
      - {method: fastadv-plus, label: FastAdv+ without random start, set: {random_start: false}}
    figures: [curves]

  li-warm-up:
    <<: *figure
    title: "Li 2020: FastAdv+ as a warm-up for PGD training"
    seeds: [0]
    methods: &warm-ups
      - *pgd
      - *plus
      - {method: fastadv-w, label: FastAdvW}
      - *warm
    figures: [curves]

  li-accuracy-radius:
    <<: *figure
    title: "Li 2020: PGD-10 accuracy against the attack's radius"
    seeds: [0]
    checkpoints: [best]
    attacks: [pgd-10]
    radii: [0, 1/255, 2/255, 3/255, 4/255, 5/255, 6/255, 7/255, 8/255, 9/255, 10/255, 11/255, 12/255]
    methods: *warm-ups
    figures: [accuracy-radius]
