//! Just enough of a C++ lexer to find declarations in preprocessed source.

pub struct Token<'a> {
    /// The white space and directives before the token, which keep line numbers right.
    pub gap: &'a str,
    pub text: &'a str,
}

pub fn tokenize(mut source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    loop {
        let mut rest = source.trim_start();
        while rest.starts_with('#') {
            rest = rest
                .split_once('\n')
                .map_or("", |(_, after)| after)
                .trim_start();
        }
        let Some(first) = rest.chars().next() else {
            return tokens;
        };
        let gap = &source[..source.len() - rest.len()];
        let (text, after) = rest.split_at(token_length(rest, first).unwrap_or(rest.len()));
        tokens.push(Token { gap, text });
        source = after;
    }
}

fn token_length(source: &str, first: char) -> Option<usize> {
    match first {
        '"' | '\'' => quoted_length(source, first),
        '0'..='9' => source.find(|next| !is_word(next) && next != '\''),
        _ if is_word(first) => source.find(|next| !is_word(next)),
        _ if source.starts_with("<<") => Some(2),
        _ => Some(first.len_utf8()),
    }
}

fn quoted_length(source: &str, quote: char) -> Option<usize> {
    let mut characters = source.char_indices().skip(1);
    loop {
        match characters.next()? {
            (_, '\\') => _ = characters.next(),
            (index, character) if character == quote => return Some(index + 1),
            _ => {}
        }
    }
}

pub fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The index of the first token that is `wanted`, from `start` on, outside any brackets opened since.
pub fn find_outside_brackets(
    tokens: &[Token],
    start: usize,
    wanted: impl Fn(usize) -> bool,
) -> Option<usize> {
    let mut depth = 0_usize;
    for (index, token) in tokens.iter().enumerate().skip(start) {
        if depth == 0 && wanted(index) {
            return Some(index);
        }
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

/// The index of the bracket that closes the one at `open`.
pub fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    find_outside_brackets(tokens, open + 1, |index| {
        matches!(tokens[index].text, ")" | "]" | "}")
    })
}
