//! A device's account of its memory: what is in use, what is kept for reuse, and the limit on both.
//!
//! [Buffers](super::Buffer) are on it, and so is what libraries allocate for themselves.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::ir::Fft;
use crate::ir::info::DeviceId;
use crate::runtime::Memory;
use crate::{Result, error};

/// The most buffers, and the most tables, that are kept: few enough to search one by one.
const MAX_KEPT: usize = 256;
/// This many bytes of each may always be kept; beyond it, as many as were ever live at once.
const MIN_KEPT_BYTES: usize = 64 << 20;
/// A GPU that keeps allocating sizes that it has just freed may keep this many times as much.
const MOST_KEPT_SHARE: usize = 3;

type Shared = Arc<dyn Any + Send + Sync>;

/// What a library has computed for one transform.
struct Table {
    key: Fft,
    value: Shared,
    bytes: usize,
    /// It counts as live while it has any, and else as pooled.
    users: usize,
}

/// What has left the account. It is freed unlocked, since a driver may first wait for its device.
#[must_use]
#[derive(Default)]
pub(crate) struct Evicted {
    buffers: Vec<Memory>,
    tables: Vec<Shared>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) live: usize,
    pub(crate) peak: usize,
    pub(crate) limit: Option<usize>,
    /// Like `peak`, but reset by `trim` alone, so that measuring does not change what is kept.
    high_water: usize,
    /// Capacities and their memory, the most recently freed last.
    free: VecDeque<(usize, Memory)>,
    free_bytes: usize,
    /// The capacities that a GPU last had no allowance for, and the bytes of those that it then allocated again.
    evicted: VecDeque<usize>,
    regretted: usize,
    /// The most recently used last.
    tables: VecDeque<Table>,
    idle_table_bytes: usize,
}

impl Ledger {
    /// The bytes that are kept for reuse.
    pub(crate) fn pooled(&self) -> usize {
        self.free_bytes + self.idle_table_bytes
    }

    fn room(&self) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.live))
    }

    /// Counts `bytes` as live, if the limit allows.
    pub(crate) fn charge(&mut self, device: DeviceId, bytes: usize) -> Result<()> {
        let live = self.live.checked_add(bytes).filter(|_| bytes <= self.room());
        self.live = live.ok_or_else(|| error::out_of_memory(device, bytes))?;
        Ok(())
    }

    pub(crate) fn note_peak(&mut self) {
        self.peak = self.peak.max(self.live);
        self.high_water = self.high_water.max(self.live);
    }

    pub(crate) fn keep(&mut self, capacity: usize, memory: Memory) {
        self.free_bytes += capacity;
        self.free.push_back((capacity, memory));
    }

    pub(crate) fn take(&mut self, capacity: usize) -> Option<Memory> {
        let Some(position) = self.free.iter().rposition(|(kept, _)| *kept == capacity) else {
            let again = self.evicted.iter().rposition(|&own| own == capacity)?;
            self.regretted = self.regretted.saturating_add(self.evicted.remove(again)?);
            return None;
        };
        self.free_bytes -= capacity;
        self.free.remove(position).map(|(_, memory)| memory)
    }

    /// The bytes of buffers, and of tables, that are worth keeping.
    pub(crate) fn allowance(&self) -> usize {
        let usual = (self.high_water + self.high_water / 8).max(MIN_KEPT_BYTES);
        usual.saturating_add(self.regretted).min(self.high_water.saturating_mul(MOST_KEPT_SHARE)).max(usual)
    }

    /// Takes out the oldest buffers and idle tables, until at most `bytes` of each are kept and both
    /// fit under the limit. Buffers go first there, since tables take longer to make.
    pub(crate) fn shrink(&mut self, bytes: usize) -> Evicted {
        let (mut evicted, room) = (Evicted::default(), self.room());
        while (self.idle_table_bytes > bytes.min(room) || self.tables.len() > MAX_KEPT)
            && let Some(oldest) = self.tables.iter().position(|table| table.users == 0)
            && let Some(table) = self.tables.remove(oldest)
        {
            self.idle_table_bytes -= table.bytes;
            evicted.tables.push(table.value);
        }
        while (self.free_bytes > bytes.min(room - self.idle_table_bytes) || self.free.len() > MAX_KEPT)
            && let Some((capacity, memory)) = self.free.pop_front()
        {
            self.free_bytes -= capacity;
            self.evicted.extend(memory.host().is_none().then_some(capacity));
            self.evicted.drain(..self.evicted.len().saturating_sub(MAX_KEPT));
            evicted.buffers.push(memory);
        }
        evicted
    }

    /// Adds a user to the table for `key`, if there is one.
    fn borrow_table(&mut self, device: DeviceId, key: Fft) -> Result<Option<Shared>> {
        let Some(position) = self.tables.iter().rposition(|table| table.key == key) else { return Ok(None) };
        if let Table { bytes, users: 0, .. } = self.tables[position] {
            self.charge(device, bytes)?;
            self.idle_table_bytes -= bytes;
            self.note_peak();
        }
        self.tables[position].users += 1;
        Ok(Some(self.tables[position].value.clone()))
    }

    fn return_table(&mut self, value: &Shared) {
        let position = self.tables.iter().rposition(|table| Arc::ptr_eq(&table.value, value));
        let mut table = position.and_then(|at| self.tables.remove(at)).expect("a table in use is kept");
        table.users -= 1;
        if table.users == 0 {
            self.live -= table.bytes;
            self.idle_table_bytes += table.bytes;
        }
        self.tables.push_back(table);
    }
}

/// The account of one device.
#[derive(Default)]
pub struct Account {
    pub(crate) ledger: Mutex<Ledger>,
    /// Held while tables are made. Threads that compile equal transforms would otherwise each make their own.
    making: Mutex<()>,
}

impl Account {
    /// Counts `bytes` as live while the result lives. Call it before allocating them.
    ///
    /// # Errors
    /// `OutOfMemory` if they would pass the limit.
    pub fn reserve(&self, device: DeviceId, bytes: usize) -> Result<Reservation<'_>> {
        let mut ledger = self.ledger.lock();
        ledger.charge(device, bytes)?;
        ledger.note_peak();
        let evicted = ledger.shrink(usize::MAX);
        drop(ledger);
        drop(evicted);
        Ok(Reservation { account: self, bytes })
    }

    /// What `allocate` gives for `bytes`. If it gives nothing, it is tried again after a trim.
    ///
    /// # Errors
    /// `OutOfMemory` if it fails twice.
    pub fn obtain<T>(&self, device: DeviceId, bytes: usize, allocate: impl Fn() -> Option<T>) -> Result<T> {
        let again = || {
            self.trim();
            allocate()
        };
        allocate().or_else(again).ok_or_else(|| error::out_of_memory(device, bytes))
    }

    /// The tables of the transform `key`, which `make` computes unless they are kept. They take `bytes`.
    ///
    /// # Errors
    /// `OutOfMemory` if they would pass the limit, and those of `make`.
    pub fn tables<T: Any + Send + Sync>(
        &self,
        device: DeviceId,
        key: Fft,
        bytes: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Tables<'_, T>> {
        let borrow = || self.ledger.lock().borrow_table(device, key);
        let (kept, _making) = match borrow()? {
            None => {
                let making = self.making.lock();
                (borrow()?, Some(making))
            }
            kept => (kept, None),
        };
        let value = match kept {
            Some(value) => value,
            None => {
                let reservation = self.reserve(device, bytes)?;
                let value: Shared = Arc::new(make()?);
                self.ledger.lock().tables.push_back(Table { key, value: value.clone(), bytes, users: 1 });
                // The table answers for the bytes from here on.
                std::mem::forget(reservation);
                value
            }
        };
        Ok(Tables { account: self, value, of: std::marker::PhantomData })
    }

    /// Frees all that is kept for reuse.
    pub(crate) fn trim(&self) {
        let mut ledger = self.ledger.lock();
        let evicted = ledger.shrink(0);
        (ledger.high_water, ledger.regretted) = (ledger.live, 0);
        ledger.evicted.clear();
        drop(ledger);
        drop(evicted);
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").finish_non_exhaustive()
    }
}

/// Bytes that count as live until this is dropped.
#[must_use]
pub struct Reservation<'a> {
    account: &'a Account,
    bytes: usize,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.account.ledger.lock().live -= self.bytes;
    }
}

/// Tables in use, which the account keeps for the next transform like them.
pub struct Tables<'a, T> {
    account: &'a Account,
    value: Shared,
    of: std::marker::PhantomData<T>,
}

impl<T: Any> Deref for Tables<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.downcast_ref().expect("a device has one type of table for each transform")
    }
}

impl<T> Drop for Tables<'_, T> {
    fn drop(&mut self) {
        let mut ledger = self.account.ledger.lock();
        ledger.return_table(&self.value);
        let allowance = ledger.allowance();
        let evicted = ledger.shrink(allowance);
        drop(ledger);
        drop(evicted);
    }
}
