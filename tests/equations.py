"""Each training method as its source states it, in plain torch. Nothing here comes from fastat.

U is uniform noise in the ball and S random signs, both from torch's default generator. P projects.
"""

import torch


class Plain:
    """Ordinary training, and the notation and SGD that all methods share."""

    replays = 1

    def __init__(self, net, *, epochs, batches, images, batch_size, eps, early_eps=None, clip_norm=None, **own):
        self.net, self.epochs, self.batches, self.images, self.batch_size = net, epochs, batches, images, batch_size
        self.final_eps, self.early_eps, self.clip_norm = eps, early_eps, clip_norm
        self.velocity = [torch.zeros_like(weight) for weight in net.parameters()]
        self.state, self.t = {}, 0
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
        return torch.autograd.grad(CE(self.f(x + delta, bn), y), delta, create_graph=graph)[0]

    def start_epoch(self, epoch, shape):
        pass

    def perturb(self, x, y):
        return torch.zeros_like(x)

    def step(self, x, y, index):
        """The loss, the perturbation and the logits at it."""
        delta = self.perturb(x, y)
        z = self.f(x + delta)
        return CE(z, y), delta, z

    def end_batch(self):
        self.t += 1

    def descend(self, loss):
        weights = list(self.net.parameters())
        gradients = torch.autograd.grad(loss, weights)
        norm = sum(gradient.square().sum() for gradient in gradients).sqrt()
        shrink = 1 if self.clip_norm is None else min(1, self.clip_norm / (norm + 1e-6))
        with torch.no_grad():
            for weight, gradient, velocity in zip(weights, gradients, self.velocity, strict=True):
                velocity.copy_(0.9 * velocity + shrink * gradient + 5e-4 * weight)
                weight -= self.lr() * velocity


def box(x, delta):
    return (x + delta).clamp(0, 1) - x


def leaf(tensor):
    return tensor.detach().clone().requires_grad_()


def CE(z, y, q=1.0):
    classes = z.shape[1]
    true = torch.eye(classes)[y]
    return -((q * true + (1 - q) / (classes - 1) * (1 - true)) * z.log_softmax(1)).sum(1).mean()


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

    def step(self, x, y, index):
        eta = leaf(self.prior(x, index))
        z0 = self.f(x + eta)
        (g,) = torch.autograd.grad(CE(z0, y, self.q), eta, retain_graph=True)
        delta = self.P(x, eta.detach() + self.alpha * self.eps * g.sign())
        self.store(x, index, eta.detach(), g, delta)
        z = self.f(x + delta)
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
