//! The entry in which pandas describes a table's index and columns.

use std::collections::HashMap;

use serde_json::Value;

pub const KEY: &str = "pandas";

/// Python writes these bare, which JSON forbids. In a [`Value`], each is a string that starts with NUL.
const NOT_NUMBERS: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

pub fn read(metadata: &HashMap<String, String>) -> Option<Value> {
    let (mut rest, mut json, mut is_in_string) =
        (metadata.get(KEY)?.as_str(), String::new(), false);
    while let Some(next) = rest.chars().next() {
        let word = NOT_NUMBERS
            .iter()
            .find(|word| !is_in_string && rest.starts_with(**word));
        let length = match (word, next) {
            (Some(word), _) => word.len(),
            (None, '\\') => 2,
            (None, other) => other.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at_checked(length)?;
        is_in_string ^= next == '"';
        match word {
            Some(word) => json.push_str(&quoted(word)),
            None => json.push_str(token),
        }
    }
    serde_json::from_str(&json).ok().filter(Value::is_object)
}

pub fn to_text(entry: &Value) -> String {
    (NOT_NUMBERS.iter()).fold(entry.to_string(), |text, word| {
        text.replace(&quoted(word), word)
    })
}

fn quoted(word: &str) -> String {
    format!("\"\\u0000{word}\"")
}

/// The name in the file of a column that the entry describes.
pub fn field_name(column: &Value) -> Option<&str> {
    column["field_name"].as_str().or(column["name"].as_str())
}

/// The descriptions of its columns.
pub fn columns(entry: &Value) -> impl Iterator<Item = &Value> {
    entry["columns"].as_array().into_iter().flatten()
}

/// Has the entry describe only the columns that `keeps`.
pub fn keep_columns(metadata: &mut HashMap<String, String>, keeps: impl Fn(&str) -> bool) {
    let Some(mut entry) = read(metadata) else {
        return;
    };
    let mut keep = |list, name_of: fn(&Value) -> Option<&str>| {
        if let Some(Value::Array(entries)) = entry.get_mut(list) {
            entries.retain(|entry| name_of(entry).is_some_and(&keeps));
        }
    };
    // An index with no name here is only the bounds of a range, which would label other rows.
    keep("index_columns", Value::as_str);
    keep("columns", field_name);
    metadata.insert(KEY.into(), to_text(&entry));
}
