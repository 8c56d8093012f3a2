//! Where a data set's events lie, and how each channel is stored and scaled.

use std::ops::Range;

use super::text::{Keywords, unreadable};
use crate::disk::{Bytes, Parsed};

pub(super) const HEADER: u64 = 58;
/// Real TEXT segments have well under a megabyte.
const LONGEST_TEXT: u64 = 1 << 26;

#[derive(Debug)]
pub struct DataSet {
    pub keywords: Keywords,
    pub channels: Vec<Channel>,
    pub events: usize,
    /// Where the events begin in the file. `record` is the number of bytes in each event.
    pub start: u64,
    pub record: usize,
    pub big_endian: bool,
    /// How many more events the DATA segment has room for than `$TOT` counts.
    pub uncounted: u64,
    /// Where the next data set begins, if there is one.
    pub next: Option<u64>,
}

#[derive(Debug)]
pub struct Channel {
    pub name: String,
    pub antigen: Option<String>,
    /// `$PnR`, in stored units.
    range: Option<f64>,
    /// Where the channel's bytes begin within an event.
    pub(super) offset: usize,
    pub(super) storage: Storage,
    pub(super) scale: Scale,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Storage {
    /// Bits above the channel's range may hold flags, and are masked.
    Integer {
        bytes: usize,
        mask: u64,
    },
    Single,
    Double,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Scale {
    Linear {
        factor: f64,
    },
    /// The file calls the channel logarithmic, which the standard forbids for floating-point
    /// values. They are read as they are.
    Doubtful,
    /// `at_zero * exp(rate * stored)`
    Logarithmic {
        at_zero: f64,
        rate: f64,
    },
}

impl DataSet {
    /// The data set whose HEADER is at `base`, which is zero for the first.
    pub fn parse(bytes: &(impl Bytes + ?Sized), base: u64) -> Parsed<Self> {
        let size = bytes.size()?.saturating_sub(base);
        let header = bytes.take(base..base + HEADER.min(size))?;
        if !header.starts_with(b"FCS") {
            return Err(
                if base == 0 { "it is not an FCS file" } else { "its next data set is missing" }.into()
            );
        }
        if size < HEADER {
            return Err("it is truncated within its HEADER".into());
        }
        let version = String::from_utf8_lossy(&header[3..6]).into_owned();
        if !["2.0", "3.0", "3.1", "3.2"].contains(&version.as_str()) {
            return Err(format!("it is of FCS version {version:?}, and only 2.0 to 3.2 are read").into());
        }
        let offset = |field: usize| {
            let digits = String::from_utf8_lossy(&header[10 + 8 * field..][..8]);
            digits.trim().parse::<u64>().unwrap_or(0)
        };
        // Some writers point one byte past the end.
        let text = |first: u64, last: u64| {
            let fits = HEADER <= first && first < last && last <= size && last - first < LONGEST_TEXT;
            fits.then(|| bytes.take(base + first..base + size.min(last + 1))).transpose()
        };
        let mut keywords = Keywords::default();
        let primary = text(offset(0), offset(1))?;
        keywords.add_segment(&primary.ok_or("it is truncated, or its HEADER gives no TEXT segment")?);
        let stated = |keywords: &Keywords, names: [&str; 2]| {
            names.map(|name| keywords.count(name).ok().flatten().unwrap_or(0))
        };
        let [first, last] = stated(&keywords, ["$BEGINSTEXT", "$ENDSTEXT"]);
        keywords.add_segment(&text(first, last)?.unwrap_or_default());

        if keywords.get("$MODE").is_some_and(|mode| !mode.eq_ignore_ascii_case("L")) {
            return Err("it holds histograms, and not a list of events".into());
        }
        let (mut channels, mut record) = (Vec::new(), 0);
        for number in 1..=keywords.count("$PAR")?.filter(|&count| count > 0).ok_or("it names no channels")? {
            let channel = Channel::parse(&keywords, number, record)?;
            record += channel.storage.bytes();
            channels.push(channel);
        }
        let claims = [[offset(2), offset(3)], stated(&keywords, ["$BEGINDATA", "$ENDDATA"])];
        let (data, uncounted) = locate(claims, keywords.count("$TOT")?, record as u64, size)?;
        Ok(Self {
            channels,
            events: ((data.end - data.start) / record as u64) as usize,
            start: base + data.start,
            record,
            big_endian: is_big_endian(keywords.require("$BYTEORD")?)?,
            uncounted,
            next: keywords
                .count("$NEXTDATA")
                .ok()
                .flatten()
                .filter(|&next| next > 0)
                .map(|next| base + next.min(size)),
            keywords,
        })
    }

    /// Refuses a data set that begins with real events and ends in zeros, as a copy that was cut short does.
    pub fn require_complete(&self, bytes: &(impl Bytes + ?Sized)) -> Parsed<()> {
        let (length, end) =
            ((8 * self.record).max(512) as u64, self.start + (self.events * self.record) as u64);
        let is_blank =
            |from: u64| bytes.take(from..from + length).map(|run| run.iter().all(|&byte| byte == 0));
        if end - self.start >= 2 * length && is_blank(end - length)? && !is_blank(self.start)? {
            return Err(
                "its last events are zero in every channel, so it was probably not copied whole".into()
            );
        }
        Ok(())
    }
}

/// Finds the range of bytes that holds the events, and how many uncounted events would fit after them.
/// `claims` has the first and last byte according to the HEADER, and then according to the TEXT.
///
/// Instruments get the last byte wrong by one in either direction, leave it out, or contradict themselves. So
/// a claim of just the right length is preferred, and then the first that has enough room.
fn locate(claims: [[u64; 2]; 2], events: Option<u64>, record: u64, size: u64) -> Parsed<(Range<u64>, u64)> {
    let length = |[first, last]: [u64; 2]| last.saturating_add(1).saturating_sub(first);
    let claims: Vec<[u64; 2]> = claims.into_iter().filter(|&[first, _]| first >= HEADER).collect();
    // An aborted run can leave a count of zero although it has events, so zero is believed only if there is no room.
    if events == Some(0) && claims.iter().all(|&claim| length(claim) < record.max(2)) {
        return Ok((0..0, 0));
    }
    let events = events.filter(|&events| events > 0);
    let likeliest = *claims.first().ok_or("it does not say where its events are")?;
    let needed = events.unwrap_or(length(likeliest) / record).saturating_mul(record);
    let exact = claims.iter().find(|&&claim| length(claim).abs_diff(needed) <= 1);
    let roomy = claims.iter().find(|&&claim| length(claim) >= needed || claim[1] == 0);
    let Some(&claim) = exact.or(roomy) else {
        let (events, held) = (events.unwrap_or(0), length(likeliest) / record);
        return Err(format!("it claims {events} events, but its DATA segment has room for {held}").into());
    };
    let end = claim[0].saturating_add(needed);
    if end > size {
        return Err(format!("it is truncated: its events end at byte {end}, but it has {size}").into());
    }
    Ok((claim[0]..end, length(claim).min(size - claim[0]).saturating_sub(needed + 1) / record))
}

fn is_big_endian(order: &str) -> Parsed<bool> {
    let places: Vec<u8> = order.bytes().filter(u8::is_ascii_digit).collect();
    match (places.is_sorted(), places.iter().rev().is_sorted()) {
        (true, _) if !places.is_empty() => Ok(false),
        (false, true) => Ok(true),
        _ => Err(unreadable("$BYTEORD", order).into()),
    }
}

impl Storage {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Integer { bytes, .. } => bytes,
            Self::Single => 4,
            Self::Double => 8,
        }
    }
}

impl Channel {
    pub fn has_doubtful_scale(&self) -> bool {
        matches!(self.scale, Scale::Doubtful)
    }

    /// The top of the instrument's range, in stored or scaled units.
    pub fn top(&self, scaled: bool) -> Option<f64> {
        self.range.map(|range| match self.scale {
            Scale::Linear { factor } if scaled => range * factor,
            Scale::Logarithmic { at_zero, rate } if scaled => at_zero * (rate * range).exp(),
            _ => range,
        })
    }

    fn parse(keywords: &Keywords, number: u64, offset: usize) -> Parsed<Self> {
        let key = |suffix: &str| format!("$P{number}{suffix}");
        let own = |suffix: &str| keywords.get(&key(suffix));
        // Software in some languages writes a decimal comma.
        let positive =
            |text: &str| text.replace(',', ".").parse().ok().filter(|&x: &f64| x > 0.0 && x.is_finite());
        let range = own("R").and_then(positive);

        let (kind, bits) =
            (own("DATATYPE").map_or(keywords.require("$DATATYPE"), Ok)?, keywords.require(&key("B"))?);
        let storage = match (kind.to_ascii_uppercase().as_str(), bits.parse::<usize>()) {
            ("F", Ok(32)) => Storage::Single,
            ("D", Ok(64)) => Storage::Double,
            // A width such as ten bits is read from two whole bytes. If the bits were packed instead, the segment would
            // be too short for `$TOT` events, and the file is refused. So such a width needs a `$TOT`.
            ("I", Ok(bits @ 8..=64)) if bits % 8 == 0 || keywords.count("$TOT")?.is_some_and(|n| n > 0) => {
                let span = range.and_then(|range| (range.ceil() as u64).checked_next_power_of_two());
                Storage::Integer {
                    bytes: bits.div_ceil(8),
                    mask: span.map_or(u64::MAX, |span| span - 1) & u64::MAX >> (64 - bits),
                }
            }
            ("F" | "D" | "I", _) => return Err(unreadable(&key("B"), bits).into()),
            _ => return Err(unreadable("$DATATYPE", kind).into()),
        };

        let name = own("N").or(own("S")).map_or_else(|| format!("P{number}"), str::to_owned);
        let amplifier = own("E").unwrap_or("0,0");
        let numbers: Option<Vec<f64>> = amplifier
            .split(',')
            .map(|x| x.trim().parse().ok().filter(|&x: &f64| (0.0..1e6).contains(&x)))
            .collect();
        let scale = match numbers.as_deref() {
            _ if [&name, own("TYPE").unwrap_or("")].iter().any(|word| word.eq_ignore_ascii_case("time")) => {
                Scale::Linear { factor: keywords.get("$TIMESTEP").and_then(positive).unwrap_or(1.0) }
            }
            Some([0.0] | [0.0, _] | [0.0, 0.0, ..]) => {
                Scale::Linear { factor: 1.0 / own("G").and_then(positive).unwrap_or(1.0) }
            }
            // FlowJo describes its display here, though its values are linear.
            Some(_) if !matches!(storage, Storage::Integer { .. }) => Scale::Doubtful,
            // A logarithmic scale cannot start at zero. The standard says to start it at one instead.
            Some(&[decades, at_zero]) => Scale::Logarithmic {
                at_zero: if at_zero == 0.0 { 1.0 } else { at_zero },
                rate: std::f64::consts::LN_10 * decades
                    / range.ok_or_else(|| unreadable(&key("R"), own("R").unwrap_or_default()))?,
            },
            _ => return Err(unreadable(&key("E"), amplifier).into()),
        };
        Ok(Self { name, antigen: own("S").map(str::to_owned), range, offset, storage, scale })
    }
}
