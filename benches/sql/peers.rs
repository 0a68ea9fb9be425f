//! Polars and DuckDB, in Python processes that hold the same table.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::ipc::writer::FileWriter;
use tempfile::NamedTempFile;

use crate::cases::{Case, Shape};

/// The table as a file, and each engine that has loaded it.
#[derive(Default)]
pub struct Peers {
    file: Option<NamedTempFile>,
    engines: Vec<(&'static str, Child)>,
}

impl Peers {
    pub fn time(&mut self, engine: &'static str, case: &Case, table: &[RecordBatch]) -> Duration {
        let file = self.file.get_or_insert_with(|| write(table));
        if self.engines.iter().all(|(name, _)| *name != engine) {
            let mut python = Command::new("python3");
            python
                .args(["-c", include_str!("peers.py"), engine])
                .arg(file.path());
            self.engines.push((
                engine,
                python
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .spawn()
                    .unwrap(),
            ));
        }
        let (_, child) = self
            .engines
            .iter_mut()
            .find(|(name, _)| *name == engine)
            .unwrap();
        let shape = match case.shape {
            Shape::Sort => "sort".into(),
            Shape::Window => "window".into(),
            Shape::Limit(rows) => rows.to_string(),
        };
        let fields = [
            case.sql(),
            case.columns_read(&table[0].schema()).join(","),
            case.keys.join(","),
            shape,
        ];
        writeln!(child.stdin.as_mut().unwrap(), "{}", fields.join("\t")).unwrap();
        let mut seconds = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut seconds)
            .unwrap();
        Duration::from_secs_f64(seconds.trim().parse().expect("peers.py failed"))
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        for (_, child) in &mut self.engines {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

fn write(table: &[RecordBatch]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let mut writer =
        FileWriter::try_new(BufWriter::new(file.reopen().unwrap()), &table[0].schema()).unwrap();
    table.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.finish().unwrap();
    file
}
