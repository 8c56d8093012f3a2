//! Tests the parser on random files, which are built here byte by byte from fixed seeds.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{DataSet, Keywords, decode};

/// A file with a random version, byte order, mix of widths and delimiter, and with one of the mistakes that
/// instruments make. Returns its bytes, its antigens, and the values of each channel.
fn random_file(rng: &mut Xoshiro256PlusPlus) -> (Vec<u8>, Vec<String>, Vec<Vec<f64>>) {
    let (channels, events, big_endian) =
        (rng.random_range(1..7), rng.random_range(2..20), rng.random_bool(0.5));
    let delimiter = ["/", "|", "\\", "\x0c", "*"][rng.random_range(0..5)];
    let mut pairs = vec![
        ("$par".to_owned(), channels.to_string()),
        ("$TOT".into(), format!("{events}  ")),
        ("EMPTY".into(), String::new()),
        ("$DataType".into(), "I".into()),
        ("$BYTEORD".into(), if big_endian { "4,3,2,1" } else { "1,2,3,4" }.into()),
    ];
    let (mut antigens, mut values, mut records) = (Vec::new(), Vec::new(), vec![Vec::new(); events]);
    for number in 1..=channels {
        let (kind, bytes) =
            [("I", 1), ("I", 2), ("I", 3), ("I", 4), ("I", 8), ("F", 4), ("D", 8)][rng.random_range(0..7)];
        let range = 1u64 << rng.random_range(1..=(8 * bytes).min(52));
        let column = records.iter_mut().map(|record| {
            let (bits, real) = (rng.random::<u64>(), rng.random_range(-1e4..1e4));
            let (bits, value) = match kind {
                "I" => (bits, (bits % range) as f64),
                "F" => ((real as f32).to_bits().into(), (real as f32).into()),
                _ => (f64::to_bits(real), real),
            };
            let mut stored = bits.to_le_bytes()[..bytes].to_vec();
            if big_endian {
                stored.reverse();
            }
            record.extend(stored);
            value
        });
        values.push(column.collect());
        antigens.push(format!("CD{number}{}a", delimiter.repeat(rng.random_range(0..3))));
        let own = [
            ("DATATYPE", kind.into()),
            ("B", (8 * bytes).to_string()),
            ("R", range.to_string()),
            ("S", antigens[number - 1].clone()),
        ];
        pairs.extend(own.map(|(suffix, value)| (format!("$P{number}{suffix}"), value)));
    }
    let data = records.concat();
    let (first, last) = (2000, 2000 + data.len() - 1);
    let [in_header, in_text] = [
        [[first, last], [first, last]],
        [[first, last + 1], [first, last + 1]],
        [[first, last - 1], [0, 0]],
        [[0, 0], [first, last]],
        [[first, 0], [0, 0]],
        [[first, last], [first + 46, last + 46]],
        [[first - 7, last + 300], [first, last]],
    ][rng.random_range(0..7)];
    pairs.extend(
        ["$BEGINDATA", "$ENDDATA"].into_iter().zip(in_text).map(|(key, at)| (key.into(), at.to_string())),
    );

    let escaped = |(key, value): &(String, String)| {
        format!("{key}{delimiter}{}{delimiter}", value.replace(delimiter, &delimiter.repeat(2)))
    };
    let text: String = pairs.iter().map(escaped).collect();
    let version = ["2.0", "3.0", "3.1", "3.2"][rng.random_range(0..4)];
    let header =
        format!("FCS{version}    {:8}{:8}{:8}{:8}{:16}", 58, 58 + text.len(), in_header[0], in_header[1], "");
    let mut file = format!("{header}{delimiter}{text}").into_bytes();
    file.resize(first, b' ');
    file.extend(data);
    (file, antigens, values)
}

fn read_all(file: &[u8], scaled: bool) -> Option<(DataSet, Vec<Vec<f64>>)> {
    let set = DataSet::parse(file, 0).ok()?;
    let records = &file[set.start as usize..][..set.events * set.record];
    let column = |channel: usize| {
        let mut values = vec![0.0; set.events];
        decode(&set, records, channel, scaled, &mut values);
        values
    };
    let values = (0..set.channels.len()).map(column).collect();
    Some((set, values))
}

#[test]
fn any_layout_gives_back_its_values_and_names() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..2000 {
        let (file, antigens, values) = random_file(&mut rng);
        let (set, found) = read_all(&file, false).expect("a readable file");
        assert_eq!(found, values);
        assert!(set.channels.iter().map(|channel| channel.antigen.as_ref().unwrap()).eq(&antigens));
    }
}

#[test]
fn any_truncation_is_an_error() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    for _ in 0..2000 {
        let file = random_file(&mut rng).0;
        assert!(read_all(&file[..rng.random_range(0..file.len())], false).is_none());
    }
}

#[test]
fn a_damaged_file_never_claims_more_than_it_holds() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    let mut refused = 0;
    for _ in 0..20000 {
        let mut file = random_file(&mut rng).0;
        for _ in 0..rng.random_range(1..4) {
            let (at, digits) = (rng.random_range(0..300), rng.random_range(1..25));
            match rng.random_bool(0.7) {
                true => file[at] = rng.random(),
                false => file[at..at + digits].fill(b'9'),
            }
        }
        match read_all(&file, true) {
            Some((set, _)) => assert!(set.start as usize + set.events * set.record <= file.len()),
            None => refused += 1,
        }
    }
    assert!((2000..19000).contains(&refused), "{refused} were refused");
}

#[test]
fn doubled_delimiters_are_escapes_or_empty_values() {
    let mut keywords = Keywords::default();
    keywords.add_segment(b"/a/1//2/b//c///root/d/end///e/open");
    let found = ["A", "B", "C", "D", "E"].map(|key| keywords.get(key));
    assert_eq!(found, [Some("1/2"), None, Some("/root"), Some("end/"), Some("open")]);
}
