//! Compares answers bit for bit, whatever their batches and dictionaries.

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, SortField};

use crate::harness::{Answer, Session};

/// Some columns of each row, as bytes that are equal only if the values are.
pub fn encode(batches: &[RecordBatch], columns: &[usize]) -> Vec<Vec<u8>> {
    let encode = |batch: &RecordBatch| {
        let batch = batch.project(columns).unwrap();
        let types = batch
            .columns()
            .iter()
            .map(|column| column.data_type().clone());
        let converter = RowConverter::new(types.map(SortField::new).collect()).unwrap();
        let rows = converter.convert_columns(batch.columns()).unwrap();
        rows.iter()
            .map(|row| row.data().to_vec())
            .collect::<Vec<_>>()
    };
    batches.iter().flat_map(encode).collect()
}

pub fn whole_rows(answer: &Answer) -> Vec<Vec<u8>> {
    for batch in &answer.batches {
        assert_eq!(batch.schema(), answer.schema);
        for column in batch.columns() {
            column.to_data().validate_full().unwrap();
        }
    }
    encode(
        &answer.batches,
        &Vec::from_iter(0..answer.schema.fields().len()),
    )
}

pub fn assert_equal(actual: &[Vec<u8>], expected: &[Vec<u8>], context: &str) {
    assert_eq!(actual.len(), expected.len(), "row counts differ: {context}");
    let differs = actual.iter().zip(expected).position(|(a, b)| a != b);
    assert_eq!(differs, None, "this row differs: {context}");
}

impl Session {
    /// Checks the answer to a query that fixes the order of its rows.
    pub async fn check_order(&self, sql: &str, answer: &Answer) {
        let expected = self.stock(sql).await;
        assert_eq!(answer.schema, expected.schema);
        assert_equal(&whole_rows(answer), &whole_rows(&expected), &answer.plan);
    }

    /// Checks the answer to a query that leaves the order of its rows open.
    pub async fn check_rows(&self, sql: &str, answer: &Answer) {
        let expected = self.stock(sql).await;
        assert_eq!(answer.schema, expected.schema);
        let [mut actual, mut expected] = [answer, &expected].map(whole_rows);
        actual.sort();
        expected.sort();
        assert_equal(&actual, &expected, &answer.plan);
    }

    /// Runs a query on the GPU and checks its rows and their order.
    pub async fn agree(&self, sql: &str) -> Answer {
        let answer = self.on_gpu(sql).await;
        self.check_order(sql, &answer).await;
        answer
    }
}
