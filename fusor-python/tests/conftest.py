import hypothesis
import pytest

import fusor

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=["cpu", "wgpu", "opencl", "cuda"])
def device(request):
    """Each backend's first device, made active."""
    found = [own for own in fusor.devices() if own.backend == request.param]
    if not found:
        pytest.skip(f"there is no {request.param} device")
    before = fusor.get_active_device()
    fusor.set_device(found[0])
    yield found[0]
    fusor.set_device(before)
