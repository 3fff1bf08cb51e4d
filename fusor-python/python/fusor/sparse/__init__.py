"""Sparse matrices with SciPy's arguments. All are stored by rows."""

from fusor.sparse import linalg as linalg
from fusor.sparse._csr import csr_array as csr_array
from fusor.sparse._making import *
