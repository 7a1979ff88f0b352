"""Stored outcomes, so that no attack is computed twice."""

from pathlib import Path

from filelock import FileLock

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
            precision=attack["precision"],
            tally=attack.get("tally", {}),
            examples=[example for example in result.examples if example.attack == name],
        )
        for result in map(Result.read_if_present, sorted(folder.glob("*.json")))
        if result
        for name, attack in result.attacks.items()
    }


def chunk_outcome(chunk: Chunk, number: int, name: str, attack: Attack, folder: Path | None) -> Outcome:
    """Of two jobs that want the same outcome, as for equal best and last weights, the second waits and reads it."""
    if folder is None:
        return _compute(chunk, number, name, attack)
    path = folder / f"{number}.json"
    if not path.exists():
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _compute(chunk, number, name, attack).write(path)
    return Outcome.read(path)


def _compute(chunk: Chunk, number: int, name: str, attack: Attack) -> Outcome:
    made, outcome = chunk.attack(attack)
    if number == 0:
        outcome.examples = pick_examples(chunk, name, made.robust, made.examples)
    return outcome
