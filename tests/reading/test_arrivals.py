import io

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from eigenshot.options import checked
from eigenshot.reading import arrivals
from eigenshot.reading.source import plan_listing


@pytest.fixture(scope="module")
def few_frames(cloud):
    return {role: stack[:7] for role, stack in cloud.frames().items()}


@given(
    random=st.randoms(use_true_random=False),
    name=st.sampled_from(
        ["im{serial}.tif", "{role}_{shot}.tif", "run{shot}_{place}.tif", "{role}/{shot}.tif"]
    ),
    order=st.sampled_from([("atoms", "probe", "dark"), ("dark", "probe", "atoms"), ("atoms", "probe")]),
)
def test_whenever_the_folder_is_looked_at_each_shot_arrives_once_and_whole(
    tmp_path_factory, few_frames, random, name, order
):
    folder, taken = tmp_path_factory.mktemp("run"), []
    watched = arrivals.Arrivals(
        folder,
        lambda listing: plan_listing(listing, checked({})),
        folder / "out",
        told=False,
        any_suffix=False,
    )

    def look():
        watched.notice(watched.walk())
        taken.extend(arrival.stacks.frames for arrival in watched.ready())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrivals, "QUIET", 0)
        for serial, (shot, role) in enumerate((shot, role) for shot in range(7) for role in order):
            path = folder / name.format(serial=serial, role=role, shot=shot, place=order.index(role) + 1)
            path.parent.mkdir(exist_ok=True)
            tifffile.imwrite(content := io.BytesIO(), few_frames[role][shot])
            for size in (random.choice([0, 8, 3000]), None):
                path.write_bytes(content.getvalue()[:size])
                if random.random() < 0.4:
                    look()
        look()
    for role in order:
        np.testing.assert_array_equal(np.concatenate([frames[role] for frames in taken]), few_frames[role])
