"""Settings, however they are typed and whatever they hold."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastat.config.identity import run_id
from fastat.config.settings import Settings
from fastat.config.spec import resolve
from fastat.errors import FastatError
from fastat.methods.registry import METHODS
from fastat.values import format_radius, parse_radius, read_yaml

METHOD = st.sampled_from(sorted(METHODS))
SHARE = st.floats(0, 1, exclude_max=True)
VALID = st.fixed_dictionaries(
    {},
    optional={
        "epochs": st.integers(1, 10**6),
        "lr": st.floats(1e-12, 1e3),
        "weight_decay": st.floats(0, 1),
        "drops": st.lists(SHARE, max_size=3),
        "eps": SHARE,
        "early_eps": st.none() | SHARE,
        "flip": st.booleans(),
        "seed": st.integers(0, 2**64),
    },
)
SCALAR = st.none() | st.booleans() | st.integers() | st.floats() | st.text("0123456789./e-nif ", max_size=6)


def spec_of(method, settings):
    return resolve(method, "resnet18", None, "cifar10", settings)


@given(METHOD, VALID)
def test_given_settings_win_and_survive_the_command_line(method, settings):
    spec = spec_of(method, settings)
    assert spec.flat() == spec.flat() | settings
    typed = {key: read_yaml(json.dumps(value)) for key, value in spec.flat().items()}  # as a job gets them
    assert run_id(spec_of(method, typed), "d") == run_id(spec, "d")


@given(METHOD, st.sampled_from(sorted(Settings.model_fields)), SCALAR | st.lists(SCALAR, max_size=2))
def test_any_value_is_stored_as_finite_json_or_refused_by_its_key(method, key, value):
    try:
        spec = spec_of(method, {key: value})
    except FastatError as error:
        assert str(error).startswith(key) and "\n" not in str(error)
    else:
        json.dumps(spec.flat(), allow_nan=False)


@given(st.integers(0, 254))
def test_every_way_of_writing_a_radius_gives_one_run(levels):
    ways = f"{levels}/255", f"{levels} / 255", f"{2 * levels}/510", levels / 255, f"{levels / 255:.17e}"
    assert len({run_id(spec_of("fgsm-rs", {"eps": way}), "d") for way in ways}) == 1


@given(SHARE)
def test_a_printed_radius_reads_back_exactly(radius):
    assert parse_radius(format_radius(radius).split()[0]) == radius


@pytest.mark.parametrize(
    ("given", "ratio"), [({}, 1.5), ({"eps": "16/255"}, 1), ({"eps": "16/255", "step_ratio": 1.25}, 1.25)]
)
def test_sprint_shortens_its_step_in_a_wide_ball_unless_told_otherwise(given, ratio):
    assert resolve("sprint", "resnet18", None, "cifar10", given).method.step_ratio == ratio
