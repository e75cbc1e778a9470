//! Short numbers, read eight bytes at a time and without a branch.

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// The value of the first `len` bytes of `word`, one to eight, if they are all digits.
#[inline(always)]
pub(super) fn packed_digits(word: u64, len: usize) -> Option<u32> {
    let digits = aligned(word, len as u64);
    (non_digits(digits) == 0).then(|| value_of(digits))
}

/// The value of the first `len` bytes of `word`, and whether they are digits around at most one
/// point. The digits and the power of ten are exact, so their quotient is rounded rightly.
#[inline(always)]
pub(super) fn packed_decimal(word: u64, len: u64) -> (f64, bool) {
    let bytes = aligned(word, len);
    let point = non_digits(bytes) >> 7;
    let (has_point, at_point) = (u64::from(point != 0), (point << 8).wrapping_sub(point));
    let is_point = (bytes ^ (u64::from(b'.' ^ b'0') * EACH_BYTE)) & at_point == 0;
    let valid = is_point & (point & point.wrapping_sub(1) == 0) & (len > has_point) & (len <= 8);
    let before = bytes & point.wrapping_sub(has_point);
    let digits = (bytes & !at_point ^ before) | before << 8;
    // Each mask holds the places of a point whose count of decimals has one bit set.
    let factor = |places: u64, power: f64| if point & places == 0 { 1.0 } else { power };
    let divisor = factor(0x0001_0001_0001_0001, 1e1)
        * factor(0x0000_0101_0000_0101, 1e2)
        * factor(0x0000_0000_0101_0101, 1e4);
    (f64::from(value_of(digits) as i32) / divisor, valid)
}

/// The first `len` bytes of `word` as the last of eight, with each digit as its value.
#[inline(always)]
fn aligned(word: u64, len: u64) -> u64 {
    (word ^ (0x30 * EACH_BYTE)) << (64u64.wrapping_sub(len << 3) % 64)
}

/// The top bit of each byte above 9.
#[inline(always)]
fn non_digits(bytes: u64) -> u64 {
    (bytes | bytes.wrapping_add(0x76 * EACH_BYTE)) & (0x80 * EACH_BYTE)
}

#[inline(always)]
fn value_of(digits: u64) -> u32 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_decimals_are_those_of_the_standard_library() {
        let alphabet = b"01234567890123456789....-e/:\xae\xff";
        for round in 0..200_000u64 {
            let picks = xxhash_rust::xxh3::xxh3_64(&round.to_le_bytes()).to_le_bytes();
            let bytes = picks.map(|pick| alphabet[usize::from(pick) % alphabet.len()]);
            let text = &bytes[..1 + round as usize % 8];
            let plain = text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
            let expected = str::from_utf8(text).ok().filter(|_| plain).and_then(|t| t.parse().ok());
            let (value, valid) = packed_decimal(u64::from_le_bytes(bytes), text.len() as u64);
            assert_eq!(valid.then_some(value), expected, "{text:?}");
        }
    }
}
