//! A bounded map for plans and kernels.

use std::borrow::Borrow;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Keeps the entries used most recently: at least `capacity` of them or `budget` bytes, whichever is
/// less, and at most twice that.
///
/// Entries live in two generations, so that a hit costs one look-up and no bookkeeping.
#[derive(Debug)]
pub struct Cache<K, V> {
    /// Each value with its bytes.
    young: FxHashMap<K, (V, usize)>,
    old: FxHashMap<K, (V, usize)>,
    young_bytes: usize,
    capacity: usize,
    budget: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    /// An empty cache for entries whose size is bounded.
    pub fn new(capacity: usize) -> Self {
        Self::within(capacity, usize::MAX)
    }

    /// An empty cache for entries of any size.
    pub fn within(capacity: usize, budget: usize) -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default(), young_bytes: 0, capacity, budget }
    }

    /// The value of `key`, which counts as a use.
    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        if let Some((value, _)) = self.young.get(key) {
            return Some(value.clone());
        }
        let (key, (value, bytes)) = self.old.remove_entry(key)?;
        self.insert_sized(key, value.clone(), bytes);
        Some(value)
    }

    /// Adds or replaces an entry.
    pub fn insert(&mut self, key: K, value: V) {
        self.insert_sized(key, value, 0);
    }

    /// Adds or replaces an entry that holds `bytes`.
    pub fn insert_sized(&mut self, key: K, value: V, bytes: usize) {
        self.young_bytes -= self.young.remove(&key).map_or(0, |(_, bytes)| bytes);
        if self.young.len() >= self.capacity || self.young_bytes + bytes > self.budget {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += bytes;
        self.young.insert(key, (value, bytes));
    }

    /// Empties it, and returns what it held.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::within(self.capacity, self.budget))
    }
}

#[cfg(test)]
mod tests {
    use super::Cache;

    #[test]
    fn keeps_what_is_used_and_stays_bounded() {
        let mut cache = Cache::new(4);
        cache.insert(0, "kept");
        for key in 1..100 {
            cache.insert(key, "passing");
            assert_eq!(cache.get(&0), Some("kept"));
            assert!(cache.young.len() + cache.old.len() <= 8);
        }
        assert_eq!(cache.get(&1), None);
    }

    #[test]
    fn large_entries_stay_within_twice_the_budget() {
        let mut cache = Cache::within(1000, 100);
        for key in 0..100 {
            cache.insert_sized(key, (), 30);
        }
        assert_eq!(cache.young.len() + cache.old.len(), 4);
        assert_eq!((cache.get(&99), cache.get(&95)), (Some(()), None));
    }
}
