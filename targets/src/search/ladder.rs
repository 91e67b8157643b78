//! The volumes that a tile may have: 1, 2, 3, 4, 6, 8, 12... A *rung* is a place on this ladder.

/// The rungs between one volume and its double.
pub(super) const OCTAVE: i8 = 2;

pub(super) fn volume_at(rung: i8) -> usize {
    match rung {
        ..=0 => 1,
        _ if rung % 2 == 1 => 2 << (rung / 2),
        _ => 3 << (rung / 2 - 1),
    }
}

/// The highest rung, this one included, whose volume is a power of two.
pub(super) fn power_of_two_below(rung: i8) -> i8 {
    if rung > 0 && rung % 2 == 0 { rung - 1 } else { rung }
}

/// The lowest rung whose volume is at least this, or the highest that has a volume.
pub(super) fn rung_covering(volume: usize) -> i8 {
    let bits = (volume.clamp(1, 1 << (usize::BITS - 4)) - 1).checked_ilog2().map_or(0, |log| log + 1) as i8;
    let rung = (2 * bits - 1).max(0);
    if rung > 1 && volume_at(rung - 1) >= volume { rung - 1 } else { rung }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_rung_covers_its_volume_and_the_rung_below_does_not() {
        assert_eq!((0..8).map(volume_at).collect_vec(), [1, 2, 3, 4, 6, 8, 12, 16]);
        for volume in (2..200).chain([1 << 30]) {
            let rung = rung_covering(volume);
            assert!(volume_at(rung - 1) < volume && volume <= volume_at(rung), "{volume}");
        }
    }
}
