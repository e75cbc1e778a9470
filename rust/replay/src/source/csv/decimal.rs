//! Numbers with a decimal comma.

fn digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

fn unsigned(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text)
}

/// Whether `cell` is a whole number in groups of three digits, with `mark` between them.
pub fn is_grouped(cell: &[u8], mark: u8) -> bool {
    let mut groups = unsigned(cell).split(|&byte| byte == mark);
    groups.next().is_some_and(|first| digits(first) && first.len() <= 3 && first[0] != b'0')
        && cell.contains(&mark)
        && groups.all(|group| digits(group) && group.len() == 3)
}

/// Whether `cell` is a number with the decimal `mark`. The other mark may group its thousands.
pub fn has_mark(cell: &[u8], mark: u8) -> bool {
    let Some(at) = cell.iter().position(|&byte| byte == mark) else { return false };
    let (whole, rest) = (&cell[..at], &cell[at + 1..]);
    let mut parts = rest.splitn(2, |&byte| byte == b'e' || byte == b'E');
    (digits(unsigned(whole)) || is_grouped(whole, if mark == b',' { b'.' } else { b',' }))
        && parts.next().is_some_and(digits)
        && parts.next().is_none_or(|exponent| digits(unsigned(exponent)))
}

/// Respells a number such as `1.234,5` or `1.234` with a decimal point, in as many bytes.
pub fn to_point(cell: &mut [u8]) {
    let decimal = has_mark(cell, b',');
    if !decimal && !is_grouped(cell, b'.') {
        return;
    }
    let end = cell.iter().position(|byte| matches!(byte, b'e' | b'E')).unwrap_or(cell.len());
    let mut len = 0;
    for at in 0..end {
        if cell[at] != b'.' {
            cell[len] = if cell[at] == b',' { b'.' } else { cell[at] };
            len += 1;
        }
    }
    cell[len..end].fill(b'0');
    if !decimal {
        cell[len] = b'.';
    }
}
