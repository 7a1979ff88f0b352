import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastat.data.holdout import hold_out


def held(images):
    """Of (label, picture) pairs, those that are held out."""
    labels, pictures = np.array(images).T
    chosen = hold_out(labels, pictures.astype("S32"), [str(label) for label in range(labels.max() + 1)])
    return sorted(image for image, out in zip(images, chosen, strict=True) if out)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40)), max_size=80), st.randoms())
def test_equal_images_stay_together_whatever_their_order_and_labels(images, random):
    images += [(label, 100 + 2 * label + number) for label in range(3) for number in range(2)]
    test = held(images)
    train = [image for image in images if image not in test]
    assert len(train) + len(test) == len(images)
    assert not {picture for _, picture in train} & {picture for _, picture in test}
    assert {label for label, _ in train} == {label for label, _ in test} == {0, 1, 2}
    random.shuffle(images)
    assert held(images) == test


def test_classes_give_equal_shares_unless_they_are_too_small():
    images = [(label, 1000 * label + n) for label, count in enumerate([500, 50, 5, 60, 30]) for n in range(count)]
    assert np.bincount([label for label, _ in held(images)]).tolist() == [10, 10, 2, 10, 10]


def test_an_image_without_copies_is_preferred():
    assert held([(0, 1), (0, 1), (0, 2), (1, 3), (1, 3), (1, 4), (1, 4)]) == [(0, 2), (1, 3), (1, 3)]
