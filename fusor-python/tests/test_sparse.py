import pickle

import numpy
import pytest
import scipy.io
import scipy.sparse
import scipy.sparse.linalg
from comparing import assert_same, check, lines

import fusor as np
from fusor import sparse

SETUP = "s = sparse.csr_array(a * m); t = sparse.coo_array((v, (i, i[::-1])), shape=(3, 4)).tocsr(); "
MATRICES = """
    s.toarray(), t.toarray(), s.shape, s.nnz, t.data, s.indices.tolist(), t.indptr.tolist(), s.nonzero()[0].tolist()
    s @ q, s @ q[0], s @ z.T, v[:3] @ s, k.T @ t, s.T.toarray(), sparse.csr_array(k) @ k.T, s.diagonal(), t.T.diagonal()
    (s + t).toarray(), (2 * s - t / 4).toarray(), s + a, a - s, s.sum(), s.sum(0), t.sum(1), sparse.csr_array(u).sum(0)
    s.data *= 2; s.data[0] = 9; s.toarray(), s.astype("f4").toarray(), sparse.csr_array((2, 3)).toarray()
    sparse.csr_array((w[:3], [2, 0, 2], [0, 3, 3])).toarray(), sparse.eye_array(3, 4, k=1).toarray()
    sparse.diags_array([v[:3], w[:4], v[:2]], offsets=[-1, 0, 2]).toarray(), sparse.diags_array([1.0, -2], offsets=[-2, 1], shape=(4, 3)).toarray()
    sparse.linalg.cg(sparse.csr_array(spd), v[:4], rtol=1e-13), sparse.linalg.gmres(q, z[0], rtol=1e-13)
    sparse.linalg.bicgstab(sparse.linalg.LinearOperator((4, 4), lambda x: q @ x), v[:4], w[:4], rtol=1e-13, M=np.eye(4) / 2)
    slinalg.expm(q * 3), slinalg.expm(z[:, :3]), slinalg.expm(np.stack([q / 100, q * 9])), slinalg.expm(np.array([[1, 1e8], [0, -1]]))
"""


@pytest.mark.parametrize("code", lines(MATRICES))
def test_as_scipy(code):
    check(SETUP + code, 1e-10)


@pytest.fixture(params=["f4", "i8", "c16"])
def theirs(request):
    dense = numpy.array([[0, 2, 0, 0], [0, 0, 0, 0], [-3, 0, 4, 5]], request.param)
    return scipy.sparse.csr_array(dense * 1j if request.param == "c16" else dense)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dia"])
def test_scipys_files_load(tmp_path, theirs, format):
    scipy.sparse.save_npz(tmp_path / "a.npz", theirs.asformat(format))
    assert_same(sparse.load_npz(tmp_path / "a.npz").toarray(), theirs.toarray())


def test_scipy_loads_ours(tmp_path, theirs):
    ours = pickle.loads(pickle.dumps(sparse.csr_array(theirs)))
    sparse.save_npz(tmp_path / "a", ours)
    numpy.testing.assert_array_equal(scipy.sparse.load_npz(tmp_path / "a.npz").toarray(), theirs.toarray(), strict=True)
    sparse.mmwrite(tmp_path / "a", ours)
    numpy.testing.assert_array_equal(scipy.io.mmread(tmp_path / "a.mtx").toarray(), theirs.toarray())


@pytest.mark.parametrize("stored", [numpy.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("mirror", [lambda a: 0, lambda a: a.T, lambda a: -a.T, lambda a: a.T.conj()])
def test_scipys_matrix_market_loads(tmp_path, stored, mirror):
    a = numpy.arange(16).reshape(4, 4) ** 2 / 7 * (1 + 2j)
    scipy.io.mmwrite(tmp_path / "a.mtx", stored(a + mirror(a)), symmetry=None)
    assert_same(sparse.mmread(tmp_path / "a.mtx").toarray(), a + mirror(a))


def test_a_damaged_file_names_the_entry(tmp_path):
    numpy.savez(tmp_path / "a", format=b"csr", shape=[1, 2], data=[1.0, 2], indices=[0, -1], indptr=[0, 2])
    with pytest.raises(ValueError, match=r"a\.npz.*entry 1 is in column -1"):
        sparse.load_npz(tmp_path / "a.npz")


def test_a_solve_has_a_gradient_and_may_fail():
    def total(data):
        return sparse.linalg.cg(sparse.diags_array(data), np.ones(2))[0].sum()

    assert np.grad(total)(np.array([2.0, 4.0])).tolist() == pytest.approx([-1 / 4, -1 / 16])
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        sparse.linalg.cg(sparse.diags_array(np.arange(1.0, 9)), np.ones(8), maxiter=2)
