//! Runs a sort in any form, and compares every byte of the result with the expected one.

use std::cmp::Ordering;
use std::ops::Range;
use std::process::Command;

use bytemuck::Pod;
use datafusion_gpu_sort::device::{Device, DeviceSelector, Stream};
use datafusion_gpu_sort::primitives::{Buffers, DoubleBuffer, Segments, Sort, Tuning};

use crate::data::random;

pub fn stream() -> Stream {
    Device::open(&DeviceSelector::Auto)
        .unwrap()
        .stream()
        .unwrap()
}

/// Runs the calling test again on the emulator with this setting, and there runs `test`.
pub fn emulated(setting: &str, value: &str, test: impl FnOnce()) {
    if std::env::var_os("PRIMITIVES_TEST_CHILD").is_some() {
        return test();
    }
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/emulator/run"))
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .envs([(setting, value), ("PRIMITIVES_TEST_CHILD", "1")])
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("1 passed"),
        "{output:?}"
    );
}

pub fn tuning<K, V>() -> Tuning {
    Tuning::built_in(
        &stream().device().info().target,
        size_of::<K>(),
        size_of::<V>(),
    )
}

pub fn wave() -> u32 {
    stream().device().info().target.wave
}

pub fn segments(ranges: &[Range<usize>]) -> Segments {
    let ranges = ranges
        .iter()
        .map(|range| range.start as u64..range.end as u64);
    Segments::from_ranges(&stream(), ranges).unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    InPlace,
    Copy,
    Double,
}

pub const FORMS: [Form; 3] = [Form::InPlace, Form::Copy, Form::Double];

/// Keys or values on the device, with a second buffer of other items for the forms that need one.
struct Column<T> {
    form: Form,
    input: Vec<T>,
    other: Vec<T>,
    buffers: [DoubleBuffer<T>; 2],
}

impl<T: Pod> Column<T> {
    fn new(stream: &Stream, form: Form, input: Vec<T>) -> Self {
        let other = random(input.len(), 99);
        let pair = |first: &[T], second: &[T]| {
            DoubleBuffer::new(
                stream.upload(first).unwrap(),
                stream.upload(second).unwrap(),
            )
        };
        let mut buffers = [pair(&other, &input), pair(&other, &[])];
        buffers[0].select(1).unwrap();
        Self {
            form,
            input,
            other,
            buffers,
        }
    }

    fn buffers(&mut self) -> Buffers<'_, T> {
        let [pair, output] = &mut self.buffers;
        match self.form {
            Form::InPlace => pair.current_mut().into(),
            Form::Copy => (pair.current(), output.current_mut()).into(),
            Form::Double => pair.into(),
        }
    }

    /// `expected` gives the item at each place that is sorted. All others must be untouched.
    fn assert_holds(&self, stream: &Stream, expected: impl Fn(usize) -> Option<T>, what: &str) {
        let [pair, output] = self
            .buffers
            .each_ref()
            .map(|pair| stream.download(pair.current()).unwrap());
        let (found, untouched) = if self.form == Form::Copy {
            assert_same(&pair, |place| self.input[place], "the input");
            (output, &self.other)
        } else {
            (pair, &self.input)
        };
        let what = format!("{what}, {:?}", self.form);
        assert_same(
            &found,
            |place| expected(place).unwrap_or(untouched[place]),
            &what,
        );
    }
}

fn assert_same<T: Pod>(found: &[T], expected: impl Fn(usize) -> T, what: &str) {
    let differs =
        |&place: &usize| bytemuck::bytes_of(&found[place]) != bytemuck::bytes_of(&expected(place));
    assert_eq!(
        (0..found.len()).find(differs),
        None,
        "first wrong place of {} in {what}",
        found.len()
    );
}

/// Keys, and where the standard library's stable sort puts them.
pub struct Case<K> {
    keys: Vec<K>,
    /// For each place in a segment, the place that its item comes from.
    sources: Vec<Option<usize>>,
}

impl<K: Pod> Case<K> {
    pub fn new(keys: Vec<K>, order: impl Fn(&K, &K) -> Ordering) -> Self {
        let whole = 0..keys.len();
        Self::segmented(keys, &[whole], order)
    }

    pub fn segmented(
        keys: Vec<K>,
        ranges: &[Range<usize>],
        order: impl Fn(&K, &K) -> Ordering,
    ) -> Self {
        let mut sources = vec![None; keys.len()];
        for range in ranges {
            let mut places: Vec<_> = range.clone().collect();
            places.sort_by(|&a, &b| order(&keys[a], &keys[b]));
            for (place, source) in range.clone().zip(places) {
                sources[place] = Some(source);
            }
        }
        Self { keys, sources }
    }

    pub fn check_keys(&self, sort: &impl Sort<K>, form: Form) {
        let stream = stream();
        let mut keys = Column::new(&stream, form, self.keys.clone());
        sort.sort_keys(&stream, keys.buffers()).unwrap();
        self.assert_moved(&stream, &keys, "the keys");
    }

    pub fn check_pairs<V: Pod>(&self, sort: &impl Sort<K>, key_form: Form, value_form: Form) {
        let stream = stream();
        let mut keys = Column::new(&stream, key_form, self.keys.clone());
        let mut values = Column::new(&stream, value_form, random::<V>(self.keys.len(), 7));
        sort.sort_pairs(&stream, keys.buffers(), values.buffers())
            .unwrap();
        self.assert_moved(&stream, &keys, "the keys");
        self.assert_moved(&stream, &values, "the values");
    }

    pub fn check_indices(&self, sort: &impl Sort<K>, form: Form) {
        let stream = stream();
        let mut keys = Column::new(&stream, form, self.keys.clone());
        let mut indices = Column::new(&stream, form, random(self.keys.len(), 7));
        sort.sort_with_indices(&stream, keys.buffers(), indices.buffers())
            .unwrap();
        self.assert_moved(&stream, &keys, "the keys");
        indices.assert_holds(
            &stream,
            |place| Some(self.sources[place]? as u32),
            "the indices",
        );
    }

    fn assert_moved<T: Pod>(&self, stream: &Stream, column: &Column<T>, what: &str) {
        column.assert_holds(
            stream,
            |place| Some(column.input[self.sources[place]?]),
            what,
        );
    }
}
