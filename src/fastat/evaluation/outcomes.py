"""Stored outcomes, so that no attack is computed twice."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from fastat.attacks.registry import Attack
from fastat.evaluation.chunks import Chunk
from fastat.evaluation.examples import pick_examples
from fastat.formats.result import Outcome, Result


def finished_outcomes(folder: Path) -> dict[str, Outcome]:
    """Each attack of the result files in `folder`, whole, by its id. They travel with DVC, as chunks do not."""
    return {
        attack["id"]: Outcome(
            robust=result.robust[name],
            seconds=attack["seconds"],
            examples=[example for example in result.examples if example.attack == name],
        )
        for result in map(Result.read_if_present, sorted(folder.glob("*.json")))
        if result
        for name, attack in result.attacks.items()
    }


def chunk_outcome(chunk: Chunk, number: int, name: str, attack: Attack, folder: Path | None) -> Outcome:
    path = folder and folder / f"{number}.json"
    if path and path.exists():
        return Outcome.read(path)
    robust, found, seconds = chunk.attack(attack)
    examples = pick_examples(chunk, name, robust, found) if number == 0 else []
    outcome = Outcome(robust=bits_of(robust), seconds=seconds, examples=examples)
    if path:
        outcome.write(path)
    return outcome


def bits_of(flags: Tensor) -> str:
    return "".join(map(str, flags.int().tolist()))


def flags_of(outcomes: Iterable[Outcome]) -> Tensor:
    return torch.tensor([bit == "1" for outcome in outcomes for bit in outcome.robust])
