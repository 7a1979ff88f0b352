"""Each training method as its source states it, in plain torch. Nothing here comes from fastat.

U is uniform noise in the ball and S random signs, both from torch's default generator. P projects.
"""

import copy
import itertools
import math

import torch


class Plain:
    """Ordinary training, and the notation and SGD that all methods share. `met` collects the branches taken."""

    replays, weight_decay, q = 1, 5e-4, 1.0
    tau = None  # of the weights' average

    def __init__(self, net, *, epochs, batches, images, batch_size, eps, early_eps=None, clip_norm=None, **own):
        self.net, self.epochs, self.batches, self.images, self.batch_size = net, epochs, batches, images, batch_size
        self.final_eps, self.early_eps, self.clip_norm = eps, early_eps, clip_norm
        self.velocity = [torch.zeros_like(weight) for weight in net.parameters()]
        self.average = {key: one.clone() for key, one in net.state_dict().items() if one.is_floating_point()}
        self.state, self.t, self.met = {}, 0, set()
        vars(self).update(own)

    drops = (100 / 110, 105 / 110)

    @property
    def late(self):
        return self.t >= round(0.7 * self.epochs * self.batches)

    @property
    def eps(self):
        return self.final_eps if self.late or self.early_eps is None else self.early_eps

    def dropped(self):
        return sum(self.t >= round(drop * self.epochs * self.batches) for drop in self.drops)

    def lr(self):
        return 0.1 / 10 ** self.dropped()

    def beta(self):
        return 0.9

    def f(self, x, bn="train"):
        return self.net.train(bn == "train")(x)

    def U(self, x):
        return torch.empty_like(x).uniform_(-self.eps, self.eps)

    def S(self, x):
        return 2 * torch.empty_like(x).bernoulli_() - 1

    def Pi(self, delta):
        return delta.clamp(-self.eps, self.eps)

    def P(self, x, delta):
        return box(x, self.Pi(delta))

    def g(self, x, y, delta, bn="train", graph=False):
        delta = leaf(delta)
        return torch.autograd.grad(CE(self.f(x + delta, bn), y, self.q), delta, create_graph=graph)[0]

    def start_epoch(self, epoch, shape):
        pass

    def perturb(self, x, y):
        return torch.zeros_like(x)

    def step(self, x, y, index):
        """The loss, the perturbation and the logits at it."""
        delta = self.perturb(x, y)
        z = self.f(x + delta)
        return CE(z, y, self.q), delta, z

    def end_batch(self):
        for key, old in self.average.items() if self.tau else ():
            tau = min(self.tau, (self.t + 1) / (self.t + 10))
            self.average[key] = tau * old + (1 - tau) * self.net.state_dict()[key]
        self.t += 1

    def descend(self, loss):
        weights = list(self.net.parameters())
        gradients = torch.autograd.grad(loss, weights)
        norm = sum(gradient.square().sum() for gradient in gradients).sqrt()
        shrink = 1 if self.clip_norm is None else min(1, self.clip_norm / (norm + 1e-6))
        with torch.no_grad():
            for weight, gradient, velocity in zip(weights, gradients, self.velocity, strict=True):
                velocity.copy_(self.beta() * velocity + shrink * gradient + self.weight_decay * weight)
                weight -= self.lr() * velocity


def box(x, delta):
    return (x + delta).clamp(0, 1) - x


def leaf(tensor):
    return tensor.detach().clone().requires_grad_()


def each_CE(z, y, q=1.0):
    classes = z.shape[1]
    true = torch.eye(classes)[y]
    return -((q * true + (1 - q) / (classes - 1) * (1 - true)) * z.log_softmax(1)).sum(1)


def CE(z, y, q=1.0):
    return each_CE(z, y, q).mean()


def KL(p, q):
    return (p * (p / q).log()).sum(1).mean()


def fgsm_at(s, x, y):
    return s.P(x, s.eps * s.g(x, y, torch.zeros_like(x)).sign())


def fgsm_rs(s, x, y):
    eta = box(x, s.U(x))
    return s.P(x, eta + 1.25 * s.eps * s.g(x, y, eta).sign())


def pgd(s, x, y, n=10, alpha=1 / 4):
    delta = box(x, s.U(x))
    for _ in range(n):
        delta = s.P(x, delta + alpha * s.eps * s.g(x, y, delta).sign())
    return delta


class FgsmAt(Plain):
    perturb = fgsm_at


class FgsmRs(Plain):
    perturb = fgsm_rs


class Pgd10(Plain):
    perturb = pgd


class Pgd2(Plain):
    def perturb(self, x, y):
        return pgd(self, x, y, 2, 1 / 2)


class Free(Plain):
    replays = 8

    def step(self, x, y, index):
        buffer = self.state.setdefault("delta", torch.zeros(self.batch_size, *x.shape[1:]))
        delta = leaf(buffer[: len(x)])
        point = (x + delta).clamp(0, 1)
        z = self.f(point)
        loss = CE(z, y)
        (g,) = torch.autograd.grad(loss, delta, retain_graph=True)
        buffer[: len(x)] = self.Pi(delta.detach() + self.eps * g.sign())
        return loss, point.detach() - x, z


class GradAlign(Plain):
    def step(self, x, y, index):
        g1 = self.g(x, y, torch.zeros_like(x))
        delta = self.P(x, 1.25 * self.eps * g1.sign())
        g2 = self.g(x, y, self.U(x), graph=True)
        pairs = [(a.flatten(), b.flatten()) for a, b in zip(g1, g2, strict=True) if a.any() and b.any()]
        cosine = torch.stack([a @ b / (a.norm() * b.norm()) for a, b in pairs]).mean()
        z = self.f(x + delta)
        return CE(z, y) + self.lam * (1 - cosine), delta, z


class Ckpt(Plain):
    def perturb(self, x, y):
        eta = box(x, self.U(x))
        delta = self.P(x, eta + 1.25 * self.eps * self.g(x, y, eta, "eval").sign())
        for i in range(len(x)):
            points = [eta[i], delta[i] / 3, 2 * delta[i] / 3]
            fooled = [self.f((x[i] + point)[None], "eval").argmax() != y[i] for point in points]
            delta[i] *= [*fooled, True].index(True) / 3
        return delta


class Gat(Plain):
    def penalty(self, a, b):
        return (40 if self.dropped() == 2 else 10) * ((a.softmax(1) - b.softmax(1)) ** 2).sum() / len(a)

    def step(self, x, y, index):
        z0 = self.f(x).detach()
        eta = leaf(box(x, self.eps / 2 * self.S(x)))
        noisy = self.f(x + eta, "eval")
        a = self.t % self.batches % 2
        (g,) = torch.autograd.grad(CE(noisy, y) + a * self.penalty(z0, noisy), eta)
        delta = self.P(x, eta.detach() + self.eps * g.sign())
        z = self.f(x + delta)
        clean = self.f(x)
        return CE(clean, y) + self.penalty(clean, z), delta, z


class Nuat(Gat):
    def penalty(self, a, b):
        lam = 4.5 * min(self.t // self.batches, self.ramp) / self.ramp
        return lam * torch.linalg.svdvals(a - b).sum() / self.batch_size


class Regularised(Plain):
    """FGSM-RS with the regulariser, and the steps that all of FGSM-PGI shares."""

    alpha, q, lam, paper = 1.25, 0.6, 10, False

    def prior(self, x, index):
        return box(x, self.U(x))

    def store(self, x, index, eta, g, delta):
        pass

    def conclude(self, x, y, index, z0, z):
        pass

    def step(self, x, y, index):
        eta = leaf(self.prior(x, index))
        z0 = self.f(x + eta)
        (g,) = torch.autograd.grad(CE(z0, y, self.q), eta, retain_graph=True)
        delta = self.P(x, eta.detach() + self.alpha * self.eps * g.sign())
        self.store(x, index, eta.detach(), g, delta)
        z = self.f(x + delta)
        self.conclude(x, y, index, z0, z)
        distance = ((z - z0) ** 2).sum() / (len(z) if self.paper else z.numel())
        return CE(z, y, self.q) + self.lam * distance, delta, z


class Ep(Regularised):
    alpha, period = 1.0, None

    def rows(self):
        return self.images

    def reset(self, like):
        self.state["prior"] = self.U(like) if self.paper else self.Pi(self.alpha * self.eps * self.S(like))

    def start_epoch(self, epoch, shape):
        if epoch == 0 or (self.period and epoch % self.period == 0):
            self.reset(torch.zeros(self.rows(), *shape))

    def prior(self, x, index):
        return self.state["prior"][index]

    def store(self, x, index, eta, g, delta):
        self.state["prior"][index] = delta


class Bp(Ep):
    def rows(self):
        return self.batch_size

    def step(self, x, y, index):
        return super().step(x, y, torch.arange(len(x)))


class Mep(Ep):
    def reset(self, like):
        super().reset(like)
        self.state["momentum"] = torch.zeros_like(like)

    def store(self, x, index, eta, g, delta):
        m = 0.3 * self.state["momentum"][index] + (g.sign() if self.paper else g / g.abs().sum())
        self.state["momentum"][index] = m
        self.state["prior"][index] = self.P(x, eta + self.alpha * self.eps * m.sign())


class FastAdv(FgsmRs):
    def lr(self):
        done = (self.t + 0.5) / (self.epochs * self.batches)
        return 0.2 * min(done / (12 / 30), (1 - done) / (18 / 30))


class FastAdvPlus(Plain):
    """`accuracies` yields the result of each check, one after every `s` batches."""

    drops = (0.5, 0.75)
    a_prev = a_cur = 0
    random_start = True

    def perturb(self, x, y):
        if self.a_prev > self.a_cur + 0.1:
            return pgd(self, x, y)
        return (fgsm_rs if self.random_start else fgsm_at)(self, x, y)

    def end_batch(self):
        super().end_batch()
        if self.t % self.s == 0:
            self.a_prev, self.a_cur = self.a_cur, next(self.accuracies)


class FastAdvW(FastAdvPlus):
    def perturb(self, x, y):
        return pgd(self, x, y) if self.late else super().perturb(x, y)


class Triangle(Plain):
    def lr(self):
        return 0.2 * (1 - abs(2 * (self.t + 0.5) / (self.epochs * self.batches) - 1))


class OneCycle(Plain):
    """The FastAT Benchmark's schedule and averaging."""

    tau = 0.9995

    def between(self, first, top, last):
        done = (self.t + 0.5) / (self.epochs * self.batches)
        a, b, share = (first, top, done / 0.3) if done < 0.3 else (top, last, (done - 0.3) / 0.7)
        return b + (a - b) * (1 + math.cos(math.pi * share)) / 2

    def lr(self):
        return self.between(0.004, 0.1, 4e-7)

    def beta(self):
        return self.between(0.95, 0.85, 0.95)


class NFgsm(Triangle):
    def perturb(self, x, y):
        eta = box(x, 2 * self.U(x))
        return box(x, eta + self.eps * self.g(x, y, eta).sign())


class Aaer(Triangle):
    rs = False

    def step(self, x, y, index):
        eta = leaf(box(x, (1 if self.rs else 2) * self.U(x)))
        z0 = self.f(x + eta)
        (g,) = torch.autograd.grad(CE(z0, y), eta)
        eta, z0 = eta.detach(), z0.detach()
        delta = self.P(x, eta + 1.25 * self.eps * g.sign()) if self.rs else box(x, eta + self.eps * g.sign())
        z = self.f(x + delta)
        A = each_CE(z, y) < each_CE(z0, y)
        if not A.any() or A.all():
            self.met.add("skipped")
            return CE(z, y), delta, z
        v = ((z - z0) ** 2).sum(1)
        excess = v[A].mean() - v[~A].mean().item()
        self.met.add("both terms" if excess > 0 else "one term")
        lam2, lam3 = (2.5, 1.5) if self.rs else (1.5, 0.15)
        term = lam2 * (each_CE(z0, y) - each_CE(z, y))[A].mean() + lam3 * max(excess, 0)
        return CE(z, y) + int(A.sum()) / len(x) * term, delta, z


class Elle(Triangle):
    def step(self, x, y, index):
        delta = self.eps * self.g(x, y, torch.zeros_like(x)).sign()
        z = self.f(x + delta)
        xa, xb, t = x + self.U(x), x + self.U(x), torch.rand(len(x))
        xc = torch.stack([(1 - t[i]) * xa[i] + t[i] * xb[i] for i in range(len(x))])
        la, lb, lc = (each_CE(part, y) for part in self.f(torch.cat([xa, xb, xc])).split(len(x)))
        return CE(z, y) + self.lam * ((lc - (1 - t) * la - t * lb) ** 2).mean(), delta, z


class Atas(Plain):
    """`originals` are the unaugmented images, in which each crop and flip is found by search."""

    drops, padding = (24 / 30, 28 / 30), 1

    def start_epoch(self, epoch, shape):
        self.state.setdefault("steepness", torch.zeros(self.images, 1, 1, 1))
        if epoch % self.period == 0:
            side = shape[1] + 2 * self.padding
            self.state["prior"] = self.U(torch.zeros(self.images, shape[0], side, side))

    def locate(self, image, i):
        """The part of image i's stored perturbation that lies under `image`, and what turns it the same way."""
        padded, side = torch.nn.functional.pad(self.originals[i], [self.padding] * 4), image.shape[1]
        (found,) = [
            (self.state["prior"][i, :, top : top + side, left : left + side], axes)
            for top, left in itertools.product(range(2 * self.padding + 1), repeat=2)
            for axes in ([], [2])
            if torch.equal(padded[:, top : top + side, left : left + side].flip(axes), image)
        ]
        return found

    def step(self, x, y, index):
        parts = [self.locate(image, i) for image, i in zip(x, index, strict=True)]
        eta = box(x, torch.stack([part.flip(axes) for part, axes in parts]))
        g, alpha = self.g(x, y, eta, "eval"), self.eps
        if self.t >= round(self.epochs * self.batches / 6):
            v = 0.5 * self.state["steepness"][index] + 0.5 * (g**2).sum((1, 2, 3), keepdim=True)
            self.state["steepness"][index] = v
            alpha = (16 / (1 + v.sqrt() / self.c)).clamp(4, 14)
            self.met |= {{4: "shortest", 14: "longest"}.get(a, "between") for a in alpha.flatten().tolist()}
            alpha = alpha * self.eps / 8
        delta = self.P(x, eta + alpha * g.sign())
        for (part, axes), new in zip(parts, delta, strict=True):
            part[:] = new.flip(axes)
        z = self.f(x + delta)
        return CE(z, y), delta, z


class Pgk(Mep):
    q, lam, nu, period = 0.5, 5.6, 0.82, 10

    def store(self, x, index, eta, g, delta):
        self.waiting = eta, g

    def conclude(self, x, y, index, z0, z):
        eta, g = self.waiting
        r = int((z.argmax(1) == y).sum()) / max(int((z0.argmax(1) == y).sum()), 1)
        m = 0.3 * self.state["momentum"][index] + (2 - r) * g / g.abs().sum()
        self.state["momentum"][index] = m
        self.state["prior"][index] = self.P(x, eta + self.eps * m.sign())
        self.tau = self.usual_tau if r < self.nu else min(1, 0.99999 * r / self.nu)
        self.met.add("averaged" if r < self.nu else "frozen")


class Uap(OneCycle, Regularised):
    alpha, q = 1.0, 0.64

    def start_epoch(self, epoch, shape):
        if epoch == 0:
            self.state = {"prior": 10 / 8 * self.eps * self.S(torch.zeros(shape)), "momentum": torch.zeros(shape)}

    def prior(self, x, index):
        return self.P(x, self.state["prior"])

    def store(self, x, index, eta, g, delta):
        m, size = 0.3 * self.state["momentum"] + (g / g.abs().sum()).mean(0), 10 / 8 * self.eps
        self.state = {"prior": (self.state["prior"] + size * m.sign()).clamp(-size, size), "momentum": m}


class Liet(OneCycle):
    def smoothed(self, z, y):
        true = torch.eye(z.shape[1])[y]
        rest = torch.rand(z.shape) * (1 - true)
        return -((0.4 * true + 0.6 * rest / rest.sum(1, keepdim=True)) * z.log_softmax(1)).sum(1).mean()

    def step(self, x, y, index):
        ratio, coin = torch.rand(2).tolist()
        if self.t % self.batches % self.period == 0:
            grey = leaf(torch.full((self.classes, *x.shape[1:]), 0.5))
            (g,) = torch.autograd.grad(self.smoothed(self.f(grey, "eval"), torch.arange(self.classes)), grey)
            self.state["patterns"] = self.eps * g.sign()
        eta, mask = self.state["patterns"][y], torch.rand(x.shape) < 0.1 + 0.4 * ratio
        eta[mask] = self.U(x)[mask]
        eta = leaf(box(x, -eta if coin < 0.5 else eta))
        z0 = self.f(x + eta)
        (g,) = torch.autograd.grad(self.smoothed(z0, y), eta, retain_graph=True)
        delta = self.P(x, eta.detach() + self.eps * g.sign())
        z = self.f(x + delta)
        p, q = z0.softmax(1), z.softmax(1)
        js = (KL(p, (p + q) / 2) + KL(q, (p + q) / 2)) / 2
        return self.smoothed(z, y) + self.lam * (self.t // self.batches + 1) / self.epochs * js, delta, z


class Trades(Plain):
    drops, weight_decay = (74 / 76,), 2e-4

    def step(self, x, y, index):
        delta = 0.001 * torch.randn(x.shape)
        for _ in range(10):
            delta = leaf(delta)
            (g,) = torch.autograd.grad(KL(self.f(x, "eval").softmax(1), self.f(x + delta, "eval").softmax(1)), delta)
            delta = self.P(x, delta.detach() + 7 / 31 * self.eps * g.sign())
        clean, z = self.f(x), self.f(x + delta)
        return CE(clean, y) + 6 * KL(clean.softmax(1), z.softmax(1)), delta, z


class Sprint(Plain):
    """Its constants are those of docs/sprint.md."""

    level, pgd_until, rescues = 0, 0, 0

    def done(self):
        return (self.t + 0.5) / (self.epochs * self.batches)

    @property
    def eps(self):
        return self.final_eps * min(1 + int(14 * self.done()), 8) / 8

    def lr(self):
        return 0.1 * min(self.done() / 0.1, (1 - self.done()) / 0.9)

    def perturb(self, x, y):
        rescued = self.t < self.pgd_until
        delta = box(x, self.U(x) if rescued else self.eps / 2 * self.S(x))
        for size in [0.5] * 4 if rescued else [1 if self.final_eps > 10 / 255 else 1.5]:
            delta = self.P(x, delta + size * self.eps * self.g(x, y, delta).sign())
        return delta

    def end_batch(self):
        super().end_batch()
        if self.t % self.s and self.t < self.epochs * self.batches:
            return
        score, level = next(self.accuracies), self.level
        if score < level / 2 and level - score > 3 * math.sqrt(level * (1 - level) / 128):
            self.met.add("back")
            weights, self.velocity = copy.deepcopy(self.kept)
            self.net.load_state_dict(weights)
            self.pgd_until, self.rescues = self.t + self.s * 2**self.rescues, self.rescues + 1
        elif score >= 0.75 * level:
            self.met.add("kept")
            self.kept = copy.deepcopy((self.net.state_dict(), self.velocity))
        else:
            self.met.add("doubted")
        self.level = max(score, 0.9 * level)
