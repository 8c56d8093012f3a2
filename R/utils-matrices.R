# Base and sparse matrices.

is_borrowable <- function(stored) {
  (is.matrix(stored) && !isS4(stored)) || inherits(stored, "dgCMatrix")
}

# Converts a matrix to a form that Rust can read without a copy. A matrix that is not in memory is returned as it is.
as_storage <- function(x) {
  if (inherits(x, "sparseMatrix")) {
    return(as_sparse(x))
  }
  if (is.data.frame(x) || inherits(x, "Matrix")) {
    x <- as.matrix(x)
  }
  if (is_borrowable(x) && is.logical(x)) {
    storage.mode(x) <- "integer"
  }
  if (is_borrowable(x) && !is.numeric(x)) {
    fail("Expression must be numbers, but the matrix holds values of type {.val {typeof(x)}}.")
  }
  x
}

# Matrix is loaded on demand, since it takes 100 MB and slows every garbage collection.
as_sparse <- function(x) {
  loadNamespace("Matrix")
  if (inherits(x, "dgCMatrix")) x else Reduce(methods::as, c("CsparseMatrix", "dMatrix", "generalMatrix"), x)
}

# Builds a dgCMatrix from its slots without validating it, because validation would copy them.
new_sparse_matrix <- function(slots, dim, dimnames) {
  sparse <- Matrix::sparseMatrix(integer(), integer(), x = numeric(), dims = c(0, 0))
  slots <- c(slots, list(Dim = dim, Dimnames = dimnames))
  for (name in names(slots)) {
    methods::slot(sparse, name, check = FALSE) <- slots[[name]]
  }
  sparse
}
