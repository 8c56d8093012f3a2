//! Writes cells as FCS 3.1 files, a block at a time.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use cellshift_core::cells::{Panel, Values};
use cellshift_core::{Monitor, Result};

use super::layout::HEADER;
use crate::disk::{Parsed, named};

/// Single precision holds every whole number up to this.
const LARGEST_EXACT: f64 = (1 << 24) as f64;

/// One file.
pub struct Output<'a> {
    pub path: String,
    pub panel: Panel<'a>,
    /// Further channels, with a value for each of the panel's cells.
    pub added: Vec<Values<'a>>,
    /// All the keywords except those that say how the events are stored. No value may be empty.
    pub keywords: Vec<(String, String)>,
}

/// What the files of one call share.
pub struct Layout {
    /// Each channel's `$PnR`. It grows to a power of two if a value in any file is larger.
    pub ranges: Vec<f64>,
    pub double: bool,
}

/// Writes the files. Returns `false`, and leaves them unfinished, if single precision would change a whole number.
pub fn write(outputs: &[Output], mut layout: Layout, monitor: &Monitor) -> Result<bool> {
    monitor.expect(outputs.iter().map(|output| output.panel.count()).sum());
    for output in outputs {
        if !write_events(output, &mut layout, monitor).map_err(|fault| named(&output.path, fault))? {
            return Ok(false);
        }
    }
    // The TEXT needs the final ranges, so it is written last. Its numbers are padded, so its length is known before.
    for output in outputs {
        let finish = || -> Parsed<()> {
            let text = front(output, &layout, front(output, &layout, 0)?.len())?;
            Ok(File::options().write(true).open(&output.path)?.write_all(&text)?)
        };
        finish().map_err(|fault| named(&output.path, fault))?;
    }
    Ok(true)
}

fn write_events(output: &Output, layout: &mut Layout, monitor: &Monitor) -> Parsed<bool> {
    let (panel, width) = (&output.panel, if layout.double { 8 } else { 4 });
    let record = layout.ranges.len() * width;
    let mut file = File::create(&output.path)?;
    file.seek(SeekFrom::Start(front(output, layout, 0)?.len() as u64))?;

    let mut is_exact = true;
    let (block, mut records) = (panel.block_length(), Vec::new());
    for first in (0..panel.count()).step_by(block) {
        monitor.check()?;
        let cells = first..panel.count().min(first + block);
        records.resize(cells.len() * record, 0);
        let mut put = |channel: usize, values: &[f64]| {
            for (record, &value) in records.chunks_exact_mut(record).zip(values) {
                let out = &mut record[channel * width..][..width];
                match layout.double {
                    true => out.copy_from_slice(&value.to_le_bytes()),
                    false => out.copy_from_slice(&(value as f32).to_le_bytes()),
                }
                if value > layout.ranges[channel] && value.is_finite() {
                    layout.ranges[channel] = value.log2().ceil().exp2();
                }
                if f64::from(value as f32) != value && value.abs() > LARGEST_EXACT && value.fract() == 0.0 {
                    is_exact = layout.double;
                }
            }
        };
        panel.visit(cells.clone(), &mut put)?;
        for (channel, values) in (panel.width()..).zip(&output.added) {
            put(channel, &values.slice(cells.clone()));
        }
        if !is_exact {
            return Ok(false);
        }
        file.write_all(&records)?;
        monitor.advance(cells.len());
    }
    // A file ends in a checksum, and eight zeros mean that there is none.
    file.write_all(b"00000000")?;
    Ok(true)
}

/// The HEADER and the TEXT, for events that begin at `start`.
fn front(output: &Output, layout: &Layout, start: usize) -> Parsed<Vec<u8>> {
    let (bits, events) = (if layout.double { 64 } else { 32 }, output.panel.count());
    let last = start + events * layout.ranges.len() * bits / 8 - 1;
    let padded = |number: usize| format!("{number:016}");
    let mut pairs: Vec<(String, String)> = [
        ("$BEGINDATA", padded(start)),
        ("$ENDDATA", padded(last)),
        ("$BYTEORD", "1,2,3,4".into()),
        ("$DATATYPE", if layout.double { "D" } else { "F" }.into()),
        ("$MODE", "L".into()),
        ("$PAR", layout.ranges.len().to_string()),
        ("$TOT", events.to_string()),
    ]
    .into_iter()
    .chain(
        ["$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA"]
            .map(|key| (key, "0".into())),
    )
    .map(|(key, value)| (key.to_owned(), value))
    .collect();
    for (number, range) in (1..).zip(&layout.ranges) {
        let own = [
            ("B", bits.to_string()),
            ("E", "0,0".into()),
            ("R", padded((range.min(1e15) - 1e-6).ceil() as usize)),
        ];
        pairs.extend(own.map(|(suffix, value)| (format!("$P{number}{suffix}"), value)));
    }
    pairs.extend_from_slice(&output.keywords);

    // Readers disagree about escapes, so the delimiter is a character that appears in no keyword or value.
    let is_free =
        |&mark: &char| pairs.iter().all(|(key, value)| !key.contains(mark) && !value.contains(mark));
    let delimiter =
        "/|\x0c\x1e\x1f".chars().find(is_free).ok_or("its names hold every possible delimiter")?;
    let text: String =
        pairs.iter().map(|(key, value)| format!("{key}{delimiter}{value}{delimiter}")).collect();
    // The HEADER has room for only eight digits, so larger offsets are given only in the TEXT.
    let [start, last] = if last < 100_000_000 { [start, last] } else { [0, 0] };
    let text_end = HEADER as usize + text.len();
    Ok(format!("FCS3.1    {HEADER:8}{text_end:8}{start:8}{last:8}{:8}{:8}{delimiter}{text}", 0, 0)
        .into_bytes())
}
