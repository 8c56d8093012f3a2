//! Matrices in each way of storing them, read from real files, and then from a regrouped copy.

use cellshift_core::Monitor;
use cellshift_core::cells::CellSource;
use hdf5_pure::{DatasetBuilder, DeflateLevel, FileBuilder};

use super::Matrix;
use crate::disk::Stamped;
use crate::scratch::{Packed, regroup};

const GENES: usize = 50;
const CELLS: usize = 3000;

/// Every seventh cell is empty.
fn value(cell: usize, gene: usize) -> f64 {
    (cell % 7 * (gene + cell) % 5) as f64
}

fn level() -> DeflateLevel {
    DeflateLevel::try_from(4u8).unwrap()
}

fn write(name: &str, storage: fn(&mut DatasetBuilder)) -> Stamped {
    let genes_of = |cell: usize| (0..GENES).filter(move |&gene| value(cell, gene) > 0.0);
    let entries = || (0..CELLS).flat_map(|cell| genes_of(cell).map(move |gene| (cell, gene)));
    let starts = cellshift_core::numeric::starts((0..CELLS).map(|cell| genes_of(cell).count()));
    let mut file = FileBuilder::new();
    let mut matrix = file.create_group("X");
    let data: Vec<f32> = entries().map(|(cell, gene)| value(cell, gene) as f32).collect();
    storage(matrix.create_dataset("data").with_f32_data(&data));
    storage(
        matrix
            .create_dataset("indices")
            .with_i64_data(&entries().map(|own| own.1 as i64).collect::<Vec<_>>()),
    );
    matrix.create_dataset("indptr").with_i64_data(&starts.iter().map(|&at| at as i64).collect::<Vec<_>>());
    file.add_group(matrix.finish());
    let path = std::env::temp_dir().join(format!("cellshift \u{e9} {} {name}.h5", std::process::id()));
    file.write(&path).unwrap();
    Stamped::new(path.to_str().unwrap()).unwrap()
}

fn open(file: &Stamped) -> Matrix {
    Matrix::new(file.clone(), "X".into(), Matrix::inspect(file, "X", GENES, CELLS).unwrap())
}

fn assert_reads(source: &dyn CellSource) {
    let all: Vec<usize> = (0..CELLS).collect();
    let (some, mut buffer): (Vec<usize>, _) = ((5..CELLS).step_by(3).collect(), Vec::new());
    for cells in [&all[..], &some, &[0], &[1, 1, 2, 7, 14, 900, 900, CELLS - 1], &[]] {
        let (read, held) = (source.read(cells).unwrap(), source.hold(cells, &mut buffer).unwrap());
        for (at, &cell) in cells.iter().enumerate() {
            for found in [&read[at], &held.cell(at).unwrap()] {
                assert!((0..GENES).all(|gene| found.get(gene) == value(cell, gene)), "cell {cell}");
            }
        }
    }
}

#[test]
fn any_cells_come_back_from_any_storage_and_from_its_copy() {
    let storages: [fn(&mut DatasetBuilder); 5] = [
        |_| (),
        |own| _ = own.with_chunks(&[333]),
        |own| _ = own.with_chunks(&[333]).with_deflate(level()),
        |own| _ = own.with_chunks(&[5000]).with_shuffle().with_deflate(level()),
        |own| _ = own.with_chunks(&[5000]).with_deflate(level()).with_fletcher32(),
    ];
    for storage in storages {
        let file = write("whole", storage);
        assert_reads(&open(&file));
        let groups: [Vec<usize>; 2] = [0, 1].map(|first| (first..CELLS).step_by(2).collect());
        let path = format!("{}.copy", file.path);
        let copy = regroup(&open(&file), &[&groups[0], &groups[1]], &path, &Monitor::default()).unwrap();
        assert_reads(&Packed::new(copy, (GENES, CELLS), 500));
        [file.path, path].iter().for_each(|own| std::fs::remove_file(own).unwrap());
    }
}

#[test]
fn a_damaged_chunk_and_a_changed_file_are_errors() {
    let before = write("damaged", |own| _ = own.with_chunks(&[5000]).with_deflate(level()));
    let (matrix, all) = (open(&before), (0..CELLS).collect::<Vec<_>>());
    let chunks = super::open(&before).unwrap().dataset("X/data").unwrap().chunks().unwrap();
    let mut bytes = std::fs::read(&before.path).unwrap();
    bytes[(chunks[1].address + chunks[1].storage_size - 1) as usize] ^= 1;
    bytes.push(0);
    std::fs::write(&before.path, bytes).unwrap();
    let problem = |matrix: Matrix| matrix.read(&all).unwrap_err().to_string();
    assert!(problem(matrix).contains("has changed"));
    assert!(problem(open(&Stamped::new(&before.path).unwrap())).contains("chunk is damaged"));
    std::fs::remove_file(before.path).unwrap();
}
