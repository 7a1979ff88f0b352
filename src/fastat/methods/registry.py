"""The methods, by name."""

from fastat.methods.aaer import Aaer
from fastat.methods.atas import Atas
from fastat.methods.ckpt import FgsmCkpt
from fastat.methods.elle import Elle
from fastat.methods.fastadv import FastAdv, FastAdvPlus, FastAdvW
from fastat.methods.fgsm import FgsmAt, FgsmRs
from fastat.methods.free import FreeAt
from fastat.methods.gradalign import FgsmGa
from fastat.methods.guided import Gat, Nuat
from fastat.methods.liet import Liet
from fastat.methods.nfgsm import NFgsm
from fastat.methods.pgd import PgdAt
from fastat.methods.pgi import FgsmBp, FgsmEp, FgsmMep
from fastat.methods.pgk import FgsmPgk
from fastat.methods.sprint import Sprint
from fastat.methods.standard import Standard
from fastat.methods.toolkit.method import Method
from fastat.methods.trades import Trades
from fastat.methods.uap import FgsmUap

METHODS: dict[str, type[Method]] = {
    "standard": Standard,
    "fgsm-at": FgsmAt,
    "fgsm-rs": FgsmRs,
    "pgd-at": PgdAt,
    "free-at": FreeAt,
    "fgsm-ga": FgsmGa,
    "fgsm-ckpt": FgsmCkpt,
    "gat": Gat,
    "nuat": Nuat,
    "fgsm-bp": FgsmBp,
    "fgsm-ep": FgsmEp,
    "fgsm-mep": FgsmMep,
    "fastadv": FastAdv,
    "fastadv-plus": FastAdvPlus,
    "fastadv-w": FastAdvW,
    "n-fgsm": NFgsm,
    "aaer": Aaer,
    "elle": Elle,
    "atas": Atas,
    "fgsm-pgk": FgsmPgk,
    "fgsm-uap": FgsmUap,
    "liet": Liet,
    "trades": Trades,
    "sprint": Sprint,
}
