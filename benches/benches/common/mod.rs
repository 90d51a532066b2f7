//! The criterion settings that the benches share.

use std::{cell::LazyCell, time::Duration};

use criterion::{BenchmarkGroup, BenchmarkId, Criterion, SamplingMode, measurement::WallTime};

/// Criterion with about `time` for each case. The command line overrides it.
pub(crate) fn criterion(time: Duration) -> Criterion {
    Criterion::default()
        .warm_up_time(time / 5)
        .measurement_time(time * 4 / 5)
        .sample_size(10)
        .nresamples(10_000)
        .configure_from_args()
}

/// Adds a case that times its own iterations, and is set up only if the filter selects it.
pub(crate) fn add<T>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    id: BenchmarkId,
    set_up: impl FnOnce() -> T,
    run: impl Fn(&T, u64) -> Duration,
) {
    let case = LazyCell::new(set_up);
    group.sampling_mode(SamplingMode::Flat);
    group.bench_function(id, |bencher| {
        // Outside `iter_custom`, where the set-up would use up the warm-up time.
        let case = LazyCell::force(&case);
        bencher.iter_custom(|count| run(case, count));
    });
}
