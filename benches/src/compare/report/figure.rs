//! A measured quantity, with its value in each round.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Figure {
    unit: Unit,
    rounds: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Target>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    Count,
    PerSecond,
    Micros,
    Millis,
    Seconds,
    Mebibytes,
    Percent,
    Ratio,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Figure {
    pub(crate) fn new(unit: Unit, rounds: impl IntoIterator<Item = f64>) -> Self {
        let rounds = rounds
            .into_iter()
            .map(|value| (value * 1e4).round() / 1e4)
            .collect();
        Self {
            unit,
            rounds,
            target: None,
        }
    }

    /// A figure with a value for each of `samples`.
    pub(crate) fn of<T>(unit: Unit, samples: &[T], value: impl Fn(&T) -> f64) -> Self {
        Self::new(unit, samples.iter().map(value))
    }

    /// `self / base` in each round, which cancels the drift between rounds.
    pub(crate) fn over(&self, base: &Self) -> Self {
        self.combine(base, Unit::Ratio, |value, base| value / base)
    }

    pub(crate) fn map(&self, unit: Unit, f: impl Fn(f64) -> f64) -> Self {
        Self::new(unit, self.rounds.iter().copied().map(f))
    }

    pub(crate) fn combine(&self, other: &Self, unit: Unit, f: impl Fn(f64, f64) -> f64) -> Self {
        Self::new(
            unit,
            self.rounds
                .iter()
                .zip(&other.rounds)
                .map(|(&a, &b)| f(a, b)),
        )
    }

    pub(crate) fn target(self, target: impl Into<Option<Target>>) -> Self {
        Self {
            target: target.into(),
            ..self
        }
    }

    pub(crate) fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub(crate) fn quantile(&self, share: f64) -> f64 {
        quantile(self.rounds.iter().copied(), share)
    }
}

/// Interpolates between the two nearest values, of which there must be at least one.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    let rank = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

pub(crate) fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// The median, half the interquartile range, and whether the median meets the target.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (digits, suffix) = match self.unit {
            Unit::Count => (0, ""),
            Unit::PerSecond => (0, "/s"),
            Unit::Micros => (1, " µs"),
            Unit::Millis => (2, " ms"),
            Unit::Seconds => (2, " s"),
            Unit::Mebibytes => (1, " MiB"),
            Unit::Percent => (1, "%"),
            Unit::Ratio => (2, "x"),
        };
        let median = self.median();
        write!(f, "{median:.digits$}{suffix}")?;
        if self.rounds.len() > 1 {
            let spread = (self.quantile(0.75) - self.quantile(0.25)) / 2.0;
            write!(f, " ±{spread:.digits$}")?;
        }
        let (met, sign, bound) = match self.target {
            Some(Target::AtLeast(bound)) => (median >= bound, '≥', bound),
            Some(Target::AtMost(bound)) => (median <= bound, '≤', bound),
            None => return Ok(()),
        };
        let verdict = if met { "meets" } else { "**misses**" };
        write!(f, " ({verdict} {sign}{bound}{suffix})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_median_spread_and_verdict() {
        let figure = Figure::new(Unit::Ratio, [9.0, 1.0, 1.2, 1.1, 1.3]);
        let against = |target| figure.clone().target(target).to_string();
        assert_eq!(against(Target::AtLeast(1.2)), "1.20x ±0.10 (meets ≥1.2x)");
        assert_eq!(
            against(Target::AtMost(1.1)),
            "1.20x ±0.10 (**misses** ≤1.1x)"
        );
    }

    #[test]
    fn ratios_are_taken_within_a_round() {
        let costs = |rounds| Figure::new(Unit::Micros, rounds);
        let ratio = costs([2.0, 30.0, 8.0]).over(&costs([1.0, 10.0, 40.0]));
        assert_eq!(ratio.median(), 2.0);
    }
}
