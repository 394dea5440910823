//! What tokens cost.

use super::Usage;

/// An agent's rates, in US dollars for a million tokens. See
/// [`ConfiguredAgent::price`](crate::ConfiguredAgent::price).
///
/// ```
/// use smithers_agents::agent::Usage;
/// use smithers_agents::Price;
///
/// let price = Price::per_million(2.0, 10.0).cache_read(0.5);
/// let usage = Usage { input_tokens: 500_000, cache_read_tokens: 1_000_000, ..Usage::default() };
/// assert_eq!(price.of(&usage), 1.5);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Price {
    input: f64,
    output: f64,
    cache_write: f64,
    cache_read: f64,
}

impl Price {
    /// The rates of input and of output. Cached tokens cost as much as input, unless they are given
    /// their own.
    pub const fn per_million(input: f64, output: f64) -> Self {
        Self { input, output, cache_write: input, cache_read: input }
    }

    /// Sets the rate of tokens that are written to the cache.
    pub const fn cache_write(self, rate: f64) -> Self {
        Self { cache_write: rate, ..self }
    }

    /// Sets the rate of tokens that are read from the cache.
    pub const fn cache_read(self, rate: f64) -> Self {
        Self { cache_read: rate, ..self }
    }

    /// What the tokens of `usage` cost, in US dollars.
    pub fn of(&self, usage: &Usage) -> f64 {
        let millionths = self.input * usage.input_tokens as f64
            + self.output * usage.output_tokens as f64
            + self.cache_write * usage.cache_write_tokens as f64
            + self.cache_read * usage.cache_read_tokens as f64;
        millionths / 1e6
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self {
            input: self.input * factor,
            output: self.output * factor,
            cache_write: self.cache_write * factor,
            cache_read: self.cache_read * factor,
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        let rates = [self.input, self.output, self.cache_write, self.cache_read];
        rates.iter().all(|rate| rate.is_finite() && *rate >= 0.0)
    }
}
