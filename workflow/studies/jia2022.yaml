# Jia et al. 2022, Prior-Guided Adversarial Initialization for Fast Adversarial Training (arXiv:2207.08859).
# A run or an evaluation that two studies share is made once.
studies:
  jia-table-1:
    title: "Jia 2022, Table 1: the three priors on CIFAR-10"
    published: {paper: jia2022, table: "1"}
    data: cifar10
    backbone: resnet18
    recipe: jia
    attacks: &attacks [pgd-10, pgd-20, pgd-50, cw, autoattack]
    methods:
      - &bp {method: fgsm-bp, label: FGSM-BP, published: FGSM-BP}
      - &ep {method: fgsm-ep, label: FGSM-EP, published: FGSM-EP}
      - &mep {method: fgsm-mep, label: FGSM-MEP, published: FGSM-MEP}

  jia-table-2: &table-2
    title: "Jia 2022, Table 2: CIFAR-10"
    published: {paper: jia2022, table: "2"}
    data: cifar10
    backbone: resnet18
    recipe: jia
    attacks: *attacks
    methods: &all-methods
      - &pgd {method: pgd-at, label: PGD-AT, published: PGD-AT}
      - &rs {method: fgsm-rs, label: FGSM-RS, published: FGSM-RS}
      - &ckpt {method: fgsm-ckpt, label: FGSM-CKPT, published: FGSM-CKPT}
      - &nuat {method: nuat, label: NuAT, published: NuAT}
      - &gat {method: gat, label: GAT, published: GAT}
      - &ga {method: fgsm-ga, label: FGSM-GA, published: FGSM-GA}
      - &free {method: free-at, label: Free-AT, published: Free-AT}
      - *bp
      - *ep
      - *mep
    notes:
      - &baselines The paper released no baseline code. Each baseline follows its own authors' code, on this paper's schedule.

  jia-table-3:
    <<: *table-2
    title: "Jia 2022, Table 3: CIFAR-100"
    published: {paper: jia2022, table: "3"}
    data: cifar100

  jia-table-4:
    <<: *table-2
    title: "Jia 2022, Table 4: Tiny ImageNet"
    published: {paper: jia2022, table: "4"}
    data: tiny-imagenet
    backbone: preact-resnet18

  jia-table-5:
    title: "Jia 2022, Table 5: ImageNet"
    published: {paper: jia2022, table: "5"}
    data: imagenet
    backbone: resnet50
    recipe: jia
    checkpoints: [best]
    attacks: [pgd-10, pgd-50]
    methods:
      - {<<: *free, set: {eps: 2/255}}
      - {<<: *rs, set: {eps: 2/255}}
      - {<<: *bp, set: {eps: 2/255}}
      - {<<: *free, set: {eps: 4/255}}
      - {<<: *rs, set: {eps: 4/255}}
      - {<<: *bp, set: {eps: 4/255}}
      - {<<: *free, set: {eps: 8/255}}
      - {<<: *rs, set: {eps: 8/255}}
      - {<<: *bp, set: {eps: 8/255}}
    notes:
      - The paper gives no batch size, attack step or FGSM-BP settings for ImageNet. We use 256, eps/4 and those of CIFAR-10.

  jia-table-6:
    title: "Jia 2022, Table 6: with and without the regulariser on CIFAR-10"
    published: {paper: jia2022, table: "6"}
    data: cifar10
    backbone: resnet18
    recipe: jia
    attacks: *attacks
    columns: [pgd-50, cw, autoattack]
    methods:
      - *rs
      - {method: fgsm-rs, label: FGSM-RS with regulariser, published: FGSM-RS-reg, set: {regulariser: 10, confidence: 0.6}}
      - {method: fgsm-bp, label: FGSM-BP without regulariser, published: FGSM-BP-noreg, set: {regulariser: 0}}
      - *bp
      - {method: fgsm-ep, label: FGSM-EP without regulariser, published: FGSM-EP-noreg, set: {regulariser: 0}}
      - *ep
      - {method: fgsm-mep, label: FGSM-MEP without regulariser, published: FGSM-MEP-noreg, set: {regulariser: 0}}
      - *mep
    notes:
      - The paper does not say whether its runs without the regulariser kept label smoothing. Ours do.

  jia-wrn-cifar10: &wrn
    title: "Jia 2022: WRN-34-10 on CIFAR-10"
    published: {paper: jia2022, table: poster_wrn}
    data: cifar10
    backbone: wrn-34-10
    recipe: jia
    attacks: [pgd-10, pgd-20, pgd-50, autoattack]
    methods: [*pgd, *rs, *ckpt, *nuat, *gat, *ga, *free, *mep]
    notes: [*baselines]

  jia-wrn-cifar100:
    <<: *wrn
    title: "Jia 2022: WRN-34-10 on CIFAR-100"
    published: null
    data: cifar100
    notes: [*baselines, We have no published figures for this table.]

  jia-robustness-time:
    title: "Jia 2022: robustness against training time on CIFAR-10"
    data: cifar10
    backbone: resnet18
    recipe: jia
    checkpoints: [best]
    attacks: *attacks
    columns: [pgd-10]
    methods: *all-methods
    table: false
    figures: [robustness-time]

  jia-attack-success:
    title: "Jia 2022: attack success rate and PGD-10 accuracy during training on CIFAR-10"
    data: cifar10
    backbone: resnet18
    recipe: jia
    attacks: []
    methods:
      - {method: fgsm-at, label: FGSM-AT}
      - *rs
      - {method: pgd-at, label: PGD-2-AT, set: {steps: 2}}
      - *bp
      - *ep
      - *mep
    table: false
    figures: [attack-success]
