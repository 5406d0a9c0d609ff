import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from datatools.duplicates.matching import find_connected_components


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=14))
def test_connected_components_equal_transitive_closure(pairs):
    adjacency = np.zeros((12, 12), bool)
    for first, second in pairs:
        adjacency[np.ix_([first, second], [first, second])] = True
    expected = {
        tuple(np.flatnonzero(row)) for row in np.linalg.matrix_power(adjacency, 12) if any(row)
    }
    assert find_connected_components(np.array(pairs).reshape(-1, 2)) == sorted(map(list, expected))
