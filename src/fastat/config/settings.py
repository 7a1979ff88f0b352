"""The settings of a training run, apart from its method's own."""

from typing import Annotated, Literal

from pydantic import Field

from fastat.values import Count, NonNegative, Positive, Radius, Share, Strict, Whole


class Settings(Strict):
    """Recipes supply the settings that have no default.

    A default here is a neutral value, which run ids leave out. Changing one would relabel finished runs: never do.
    """

    epochs: Count
    batch_size: Annotated[Count, Field(ge=2)]  # over all ranks
    lr: Positive  # the highest rate
    schedule: Literal["step", "cyclic", "one-cycle"]
    drops: list[Share]  # step: the rate falls tenfold at these fractions of the run
    peak: Share  # cyclic and one-cycle: the rate climbs until this fraction of the run, then falls
    momentum: Annotated[Share, Field(lt=1)]
    weight_decay: NonNegative
    crop: Whole  # pixels of zero padding for the random crop
    flip: bool
    normalise: bool  # by the training images' mean and deviation, inside the model
    eps: Radius
    switch: Share  # the fraction of the run at which FastAdvW turns to PGD, and early_eps to eps
    width: Count  # 64 is each backbone's usual size
    preact: Literal["jia", "rice"]  # the variant of preact-resnet18

    seed: Whole = 0
    pretrained: bool = False  # start a torchvision or timm backbone from its published weights
    early_eps: Radius | None = None
    ramp: Share = 0.0  # the radius climbs to eps over this fraction of the run
    muon: Positive | None = None  # the highest rate of Muon, which then takes the convolutions after the first
    clip_norm: Positive | None = None  # of all weight gradients together
    average: Annotated[Share, Field(gt=0, lt=1)] | None = None  # the decay of a running average of the weights
    select_from: Literal["average", "both"] = "average"  # with an average: whether unaveraged weights can be best too
    train_limit: Count | None = None
    val_size: Whole | None = None  # held out; if unset, a tenth of the training split, and at most 1,000
    select_on: Literal["validation", "test"] = "validation"
    monitor_every: Whole = 0  # batches between extra checks, which only observe
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: Literal["auto", "eager", "graphs", "full"] = "auto"  # on a GPU; `full` adds torch.compile to graphs
    miniature: bool = False  # labels every result as not to be published
