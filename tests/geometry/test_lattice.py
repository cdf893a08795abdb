import numpy as np
import pytest
from scipy.spatial import KDTree

from endosift.errors import InputError
from endosift.geometry.field import Field
from endosift.geometry.lattice import LatticeSampler, assumed_lattice

LATTICE = assumed_lattice()


def test_the_lattice_fills_a_unit_disc_and_is_seeded():
    assert len(LATTICE) == pytest.approx(np.pi * 90**2 / (np.sqrt(3) / 2), rel=0.002)
    assert np.hypot(*LATTICE.T).max() == pytest.approx(0.5, abs=0.003)
    np.testing.assert_array_equal(LATTICE, assumed_lattice(0))
    jitter = (LATTICE - assumed_lattice(1)) * 180 / np.sqrt(2)
    assert jitter.std() == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize(
    "field",
    [
        Field.disc((592, 576), 290, 300, 540),
        Field.disc((300, 500), 250, 100, 400),
        Field.disc((120, 120), 60, 60, 100),
        Field.rectangle((380, 620)),
        Field.rectangle((40, 150)),
    ],
    ids=["disc", "cut disc", "small disc", "rectangle", "small rectangle"],
)
def test_cores_cover_the_field_evenly_and_read_nothing_outside(field):
    sampler = LatticeSampler(LATTICE, field)
    centres = sampler.bundle.centres
    assert sampler.bundle.pitch == pytest.approx(field.pitch, rel=0.02)
    gaps, _ = KDTree(centres).query(np.argwhere(field.mask)[::17, ::-1])
    assert gaps.max() < 2 * field.pitch
    assert np.percentile(gaps, 95) < 0.65 * field.pitch

    ramp = np.where(field.mask, np.arange(field.mask.shape[1]), np.nan)
    np.testing.assert_allclose(sampler.sample(ramp), centres[:, 0], atol=1e-3)


def test_a_frame_that_is_not_cropped_is_refused():
    field = Field.disc((120, 120), 60, 60, 100)
    with pytest.raises(InputError, match="field's"):
        LatticeSampler(LATTICE, field).sample(np.zeros((120, 120)))
