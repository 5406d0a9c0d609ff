import numpy as np
from threadpoolctl import threadpool_limits

from datatools.duplicates import descriptors, neighbors


def test_neighbors_do_not_depend_on_core_count(mnist_sample_images, monkeypatch):
    points = descriptors.compute_descriptors(mnist_sample_images[0].transpose(0, 3, 1, 2)).astype(
        np.float16
    )
    results = []
    for cores in (1, 4):
        monkeypatch.setattr("os.process_cpu_count", lambda cores=cores: cores)
        with threadpool_limits(1):
            results.append(
                neighbors.find_nearest_neighbors(points, np.arange(len(points), dtype=np.int32))
            )
    np.testing.assert_equal(*results)
