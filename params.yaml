# The experiment. In fastat's manual, docs/workflow.md describes every key, and docs/own.md adds your own data or code.

run: [demo] # what `make run`, `dvc repro` and `snakemake` build

miniature: false # true runs any study on a few images and steps

sources: # local copies; without one, a data set is downloaded (ImageNet is left out)
  cifar10:
  cifar100:
  tiny-imagenet:
  imagenet:

recipes:
  demo: {base: jia, epochs: 12, batch_size: 32, schedule: cyclic, eps: 26/255, val_size: 200}
  short-cyclic: {base: jia, epochs: 4, schedule: cyclic, width: 16}

studies:
  demo:
    title: Six methods on handwritten digits
    data: digits
    backbone: small-cnn
    recipe: demo
    methods: [standard, fgsm-at, fgsm-rs, pgd-at, fgsm-mep, fastadv-plus]
    attacks: [fgsm, pgd-10, pgd-20x3, cw, autoattack]
    figures: [curves]

  cifar10-cpu:
    title: CIFAR-10 on a laptop
    data: cifar10
    backbone: resnet18
    recipe: short-cyclic
    methods: [fgsm-rs, fgsm-mep, fastadv-plus]
    attacks: [fgsm, pgd-10, cw]
    test_images: 2000
    figures: [curves]

  collapse-cpu:
    title: Catastrophic overfitting on CIFAR-10, at laptop size
    data: cifar10
    backbone: resnet18
    recipe: short-cyclic
    set: {epochs: 6, lr: 0.2, eps: 16/255, monitor_every: 50}
    methods:
      - {method: fgsm-at, label: FGSM-AT}
      - {method: fgsm-mep, label: FGSM-MEP}
      - {method: fastadv-plus, label: FastAdv+}
      - {method: fastadv-plus, label: FastAdv+ at threshold 0.03, set: {threshold: 0.03}}
    attacks: [fgsm, pgd-10, cw]
    test_images: 2000
    figures: [attack-success, collapse-detail]
