//! R values in and out. Positions count from one in R, and from zero here.

use std::marker::PhantomData;
use std::ops::Deref;

use cellshift_core::linear::Factor;
use cellshift_core::{Error, Result};
use extendr_api::prelude::{
    Attributes, Conversions, Length, List, RMatrix, Rinternals, Robj, RobjItertools, Rtype, Types, list,
};
use extendr_api::{GetSexp, SEXP};
use faer::{MatMut, MatRef};

/// A handle on an R value that stays alive for `'a`, so that its numbers can be borrowed that long.
pub trait Handle<'a>: Copy {
    fn robj(&self) -> &Robj;
}

impl<'a> Handle<'a> for &'a Robj {
    fn robj(&self) -> &Robj {
        self
    }
}

/// An element of a list. The list keeps it alive for `'a`, even after this handle is dropped.
pub struct Element<'a> {
    value: Robj,
    list: PhantomData<&'a Robj>,
}

impl<'a> Handle<'a> for &Element<'a> {
    fn robj(&self) -> &Robj {
        &self.value
    }
}

impl Deref for Element<'_> {
    type Target = Robj;

    fn deref(&self) -> &Robj {
        &self.value
    }
}

/// A named element of a list, or `NULL`.
pub fn field<'a>(list: impl Handle<'a>, name: &str) -> Element<'a> {
    let list = list.robj().as_list().expect("a list");
    let found = list.iter().find(|(key, _)| *key == name);
    Element { value: found.map_or_else(|| ().into(), |(_, value)| value), list: PhantomData }
}

pub fn optional(value: Element<'_>) -> Option<Element<'_>> {
    (!value.is_null()).then_some(value)
}

pub fn elements<'a>(list: impl Handle<'a>) -> Vec<Element<'a>> {
    let list = list.robj().as_list().expect("a list");
    list.values().map(|value| Element { value, list: PhantomData }).collect()
}

// Asking R for a writable pointer, as extendr does, copies a matrix that was given new dimnames.
#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    fn REAL_RO(vector: SEXP) -> *const f64;
    fn INTEGER_RO(vector: SEXP) -> *const i32;
}

fn borrow<'a, T>(value: impl Handle<'a>, pointer: unsafe extern "C" fn(SEXP) -> *const T) -> &'a [T] {
    let value = value.robj();
    if value.is_empty() {
        return &[];
    }
    // SAFETY: the callers check the vector's type, it lives for `'a`, and R never moves an object.
    unsafe { std::slice::from_raw_parts(pointer(value.get()), value.len()) }
}

pub fn reals<'a>(value: impl Handle<'a>) -> &'a [f64] {
    assert!(value.robj().is_empty() || value.robj().is_real(), "expected doubles");
    borrow(value, REAL_RO)
}

pub fn integers<'a>(value: impl Handle<'a>) -> &'a [i32] {
    assert!(value.robj().is_empty() || value.robj().rtype() == Rtype::Integers, "expected integers");
    borrow(value, INTEGER_RO)
}

pub fn count(value: &Robj) -> usize {
    integers(value)[0] as usize
}

pub fn text(value: &Robj) -> &str {
    value.as_str().expect("a string")
}

pub fn strings(value: &Robj) -> Vec<String> {
    value.as_string_vector().expect("strings")
}

pub fn flag(value: &Robj) -> bool {
    value.as_bool().expect("TRUE or FALSE")
}

pub fn positions<'a>(value: impl Handle<'a>) -> Vec<usize> {
    integers(value).iter().map(|&at| at as usize - 1).collect()
}

pub fn indices<'a>(value: impl Handle<'a>) -> Vec<u32> {
    integers(value).iter().map(|&at| at as u32 - 1).collect()
}

pub fn singles<'a>(value: impl Handle<'a>) -> Vec<f32> {
    reals(value).iter().map(|&value| value as f32).collect()
}

/// An output that R has just allocated, so that running out of memory is an ordinary R error.
pub fn matrix_mut(value: &mut Robj) -> MatMut<'_, f64> {
    let (rows, columns) = (value.nrows(), value.ncols());
    MatMut::from_column_major_slice_mut(value.as_real_slice_mut().expect("doubles"), rows, columns)
}

pub fn factor<'a>(value: impl Handle<'a>) -> Factor {
    Factor::new(positions(value))
}

pub fn matrix<'a>(value: impl Handle<'a>) -> MatRef<'a, f64> {
    MatRef::from_column_major_slice(reals(value), value.robj().nrows(), value.robj().ncols())
}

pub fn to_matrix(matrix: MatRef<f64>) -> Robj {
    RMatrix::new_matrix(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)]).into()
}

pub fn to_reals(values: impl Iterator<Item = f64>) -> Robj {
    values.collect_robj()
}

pub fn widen(values: &[f32]) -> Robj {
    to_reals(values.iter().map(|&value| value.into()))
}

pub fn to_positions(positions: &[usize]) -> Robj {
    positions.iter().map(|&at| at as i32 + 1).collect_robj()
}

pub fn to_list(values: impl Iterator<Item = Robj>) -> Robj {
    List::from_values(values.collect::<Vec<_>>()).into()
}

/// The converted value, or a list of class `rust_failure` that says what went wrong.
pub fn outcome<T>(result: Result<T>, convert: impl FnOnce(T) -> Robj) -> Robj {
    let mut failure: Robj = match result {
        Ok(value) => return convert(value),
        Err(Error::Interrupted) => list!(kind = "interrupted"),
        Err(Error::NotFinite { gene, cell, value }) => {
            list!(kind = "not_finite", gene = gene + 1, cell = cell + 1, value = value)
        }
        Err(Error::Diverged { epoch }) => list!(kind = "diverged", epoch = epoch),
        Err(Error::File { path, problem }) => list!(kind = "file", path = path, message = problem),
        Err(Error::Memory { bytes }) => list!(kind = "memory", bytes = bytes.map(|bytes| bytes as f64)),
        Err(other) => list!(kind = "other", message = other.to_string()),
    }
    .into();
    failure.set_class(["rust_failure"]).expect("a list takes a class");
    failure
}
