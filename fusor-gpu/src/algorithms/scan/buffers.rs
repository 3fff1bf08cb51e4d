//! The buffers of a scan's kernel: its input, its output and, in a second pass, the totals of the row's
//! other pieces.

use fusor_core::ir::Storage;

use super::{ScanForm, ScanPass};
use crate::algorithms::partial::PartialScan;
use crate::kernel::{KernelArray, Lanes, SourceBuilder, Val};

/// The buffers of a kernel.
#[derive(Clone, Copy)]
pub struct ScanBuffers<'k> {
    form: ScanForm,
    pub input: KernelArray<'k>,
    pub output: KernelArray<'k>,
    /// For a seeded pass, the scanned totals of the pieces and the totals themselves.
    pieces: Option<[KernelArray<'k>; 2]>,
}

impl<'k> ScanBuffers<'k> {
    pub(super) fn new(k: &'k SourceBuilder, form: ScanForm, pass: ScanPass) -> Self {
        let storage = Storage::Word(form.monoid.ty);
        let (input, output) = (k.input(storage), k.output(storage));
        let pieces = (pass == ScanPass::Seeded).then(|| [k.input(storage), k.input(storage)]);
        Self { form, input, output, pieces }
    }

    /// The numbers in each value of the input and the output.
    pub fn width(self) -> usize {
        self.form.value_size() / self.form.monoid.ty.size()
    }

    /// The numbers of a value that changes nothing.
    pub fn neutral<P: PartialScan<'k>>(self, k: &'k SourceBuilder) -> Lanes<'k> {
        let monoid = self.form.monoid;
        if self.form.is_of_totals {
            monoid.identity::<P>(k).fields()
        } else {
            monoid.identity::<Val>(k).fields()
        }
    }

    pub fn decode<P: PartialScan<'k>>(self, numbers: &[Val<'k>]) -> P {
        if self.form.is_of_totals {
            P::from_fields(|index| numbers[index])
        } else {
            P::of_element(numbers[0])
        }
    }

    pub fn encode<P: PartialScan<'k>>(self, value: P) -> Lanes<'k> {
        if self.form.is_of_totals { value.fields() } else { value.to_element().fields() }
    }

    /// For a seeded pass, what surrounds a piece. Its totals are number `own`, and those of the piece
    /// before are `step` earlier, unless it `is_first`.
    pub fn seed<P: PartialScan<'k>>(self, own: Val<'k>, step: Val<'k>, is_first: Val<'k>) -> Option<Seed<P>> {
        let ([scanned, totals], monoid) = (self.pieces?, self.form.monoid);
        let start = monoid.identity::<P>(own.builder()).unless(!is_first, || P::load(scanned, own - step));
        let end = monoid.rounds().then(|| (P::load(totals, own), P::load(scanned, own)));
        Some(Seed { form: self.form, start, end })
    }
}

/// What the pieces before one come to.
pub struct Seed<P> {
    form: ScanForm,
    start: P,
    /// If the order matters: the total of this piece, and what the next one starts from.
    end: Option<(P, P)>,
}

impl<'k, P: PartialScan<'k>> Seed<P> {
    /// The result for a `value` that was scanned within the piece.
    ///
    /// The next piece starts from a sum that was added in another order. Lest a rising sum fall there,
    /// this piece ends on that very sum, and does not cross it on the way.
    pub fn apply(&self, value: P) -> P {
        let result = self.form.monoid.combine(self.start, value);
        let Some((total, end)) = self.end else { return result };
        let is_same = value.fields().into_iter().zip(total.fields()).map(|(a, b)| a.eq(b));
        let crosses =
            (value.is_below(total) & end.is_below(result)) | (total.is_below(value) & result.is_below(end));
        end.or_else(is_same.reduce(|a, b| a & b).expect("a value has a field") | crosses, result)
    }
}
