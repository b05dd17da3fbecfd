import numpy as np
import pytest

from fedsc.errors import InputError
from fedsc.io.recipes.scattering import scattering

Y, X = np.mgrid[:32, :32]
IMAGE = np.sin(X * Y / 40) + (X > Y)
# Every 331st feature, from Kymatio 0.3.0's Scattering2D(J=3) with each channel scaled by its peak.
KYMATIO = [0.36312, 0.4818, 0.25753, 0.64853, 0.23589, 0.8734, 0.48339, 0.34324, 0.22044, 0.74838, 0.74107]


def test_it_agrees_with_kymatio():
    np.testing.assert_allclose(scattering(IMAGE[None])[0, ::331], KYMATIO, atol=2e-5)


def test_an_image_does_not_depend_on_its_batch_or_its_contrast():
    batch = np.random.default_rng(0).random((9, 32, 32))
    batch[6] = 100 * IMAGE
    np.testing.assert_allclose(scattering(batch)[6], scattering(IMAGE[None])[0], atol=1e-5)


def test_blank_images_have_no_texture():
    black, grey = scattering(np.stack([np.zeros((16, 24)), np.ones((16, 24))]))
    assert not black.any()
    assert grey[:6].all()
    assert not grey[6:].any()


def test_other_sizes_are_refused():
    with pytest.raises(InputError, match="sides of 16"):
        scattering(np.zeros((1, 28, 28)))
