//! Words in double quotes, as clang reads them from a response file and prints them under `-###`.

pub fn join(words: &[String]) -> String {
    let escaped = |word: &String| word.replace('\\', "\\\\").replace('"', "\\\"");
    (words.iter().map(|word| format!("\"{}\"\n", escaped(word)))).collect()
}

pub fn split(text: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), text.chars());
    while rest.any(|c| c == '"') {
        let mut word = String::new();
        while let Some(c) = rest.next().filter(|c| *c != '"') {
            word.extend(if c == '\\' { rest.next() } else { Some(c) });
        }
        words.push(word);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_word_survives() {
        let words = ["-DTEXT=\"a b\\tc\\\\n\"", "it's", "é\t$x", "\\"].map(str::to_owned);
        assert_eq!(split(&join(&words)), words);
        assert_eq!(split(r#" "clang" "-D\$x""#), ["clang", "-D$x"]);
    }
}
