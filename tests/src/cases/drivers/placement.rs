//! The placement table, and that the bytes moved agree with it.

use fusor::Placement::{Device as Own, DevicePeer as Peer, Host, Inline};

use super::{POCL, Traffic, platform_of, traffic};
use crate::prelude::*;

pub const CASES: &[Case] = cases![
    the_table,
    every_cell_on_one_device,
    every_cell_between_peers,
    peers_compute_on_shared_memory,
    inline_arrays_are_arguments,
    host_arrays_are_uploaded_for_each_use,
    missing_memory_is_an_error,
];

const ALL: [Placement; 4] = [Host, Inline, Own, Peer];
/// Whether a copy is needed, from the row's placement to the column's.
const TABLE: [[bool; 4]; 4] = [
    [false, false, true, true],
    [false, false, true, true],
    [true, true, false, true],
    [true, true, false, false],
];
/// As many as an inline array holds.
const ELEMENTS: [u32; 16] = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3];
const BYTES: u64 = size_of_val(&ELEMENTS) as u64;

fn cells() -> impl Iterator<Item = (Placement, Placement, bool)> {
    (0..16).map(|cell| (ALL[cell / 4], ALL[cell % 4], TABLE[cell / 4][cell % 4]))
}

fn placed(device: &Device, placement: Placement) -> Result<Array<u32>> {
    device.from_slice(&ELEMENTS, [4, 4])?.to_placement(placement)
}

/// What one copy from `from` to `to` moves.
fn one_copy(from: Placement, to: Placement) -> Traffic {
    match (from, to) {
        (Host | Inline, _) => [BYTES, 0, 0],
        (_, Host | Inline) => [0, BYTES, 0],
        _ => [0, 0, BYTES],
    }
}

/// The array holds the elements, for reading and for computing.
fn check_whole(array: &Array<u32>) -> Outcome {
    check_equal(array, &[4, 4], &ELEMENTS)?;
    check_equal(&(array + 1), &[4, 4], &ELEMENTS.map(|element| element + 1))
}

fn the_table(_: &Context) -> Outcome {
    for (from, to, is_copy) in cells() {
        ensure!(from.needs_copy_to(to) == is_copy, "{from:?} to {to:?}");
    }
    Ok(())
}

fn every_cell_on_one_device(cx: &Context) -> Outcome {
    let (device, has) = (cx.device(), cx.device().info().placements);
    for (from, to, is_copy) in cells().filter(|(from, to, _)| has.contains(from) && has.contains(to)) {
        let source = placed(&device, from)?;
        ensure!(source.needs_copy(&device, to) == is_copy, "{from:?} to {to:?}");
        let (target, moved) = traffic(&[&device], || source.to_placement(to))?;
        let expected = if is_copy { one_copy(from, to) } else { [0; 3] };
        assert_eq!((source.placement(), target.placement(), moved), (from, to, expected));
        check_whole(&source)?;
        drop(source);
        check_whole(&target)?;
    }
    Ok(())
}

/// Runs `body` on the device under test and a peer of it. PoCL is asked for a second device.
fn with_a_peer(cx: &Context, body: impl FnOnce(&Device, &Device) -> Outcome) -> Outcome {
    let device = cx.device();
    if !device.info().placements.contains(&Peer) {
        return skip("no peer memory");
    }
    // A second PoCL device would change the ids of other platforms' devices.
    let is_pocl = platform_of(&device) == POCL;
    let environment = if is_pocl { &[("POCL_DEVICES", "pthread pthread")][..] } else { &[] };
    cx.in_new_process(environment, || {
        let shared = placed(&device, Peer)?;
        let others = Device::find_all(|other| other.backend == device.backend() && other.id != device.id())?;
        match others.iter().find(|other| !shared.needs_copy(other, Own)) {
            Some(peer) => body(&device, peer),
            None if is_pocl => fail("PoCL's two devices are not peers"),
            None => skip("no peer"),
        }
    })
}

fn every_cell_between_peers(cx: &Context) -> Outcome {
    with_a_peer(cx, |device, peer| {
        for (from, to, is_copy) in cells() {
            // A peer cannot read a device's own memory in place.
            let is_copy = is_copy || from == Own;
            ensure!(placed(device, from)?.needs_copy(peer, to) == is_copy, "{from:?} to {to:?}");
        }
        for (from, arrives_as) in [(Host, Own), (Inline, Inline), (Own, Own), (Peer, Peer)] {
            let source = placed(device, from)?;
            let (target, moved) = traffic(&[device, peer], || source.to_device(peer))?;
            let is_copy = source.needs_copy(peer, arrives_as);
            let expected = if is_copy { one_copy(from, arrives_as) } else { [0; 3] };
            assert_eq!((&target.device(), target.placement(), moved), (peer, arrives_as, expected));
            check_whole(&source)?;
            drop(source);
            for (_, to, is_copy) in cells().filter(|cell| cell.0 == arrives_as) {
                let (placed, moved) = traffic(&[device, peer], || target.to_placement(to))?;
                let expected = if is_copy { one_copy(arrives_as, to) } else { [0; 3] };
                assert_eq!((placed.placement(), moved), (to, expected), "from {from:?}");
                check_whole(&placed)?;
            }
        }
        Ok(())
    })
}

fn peers_compute_on_shared_memory(cx: &Context) -> Outcome {
    const LEN: usize = 100_003;
    with_a_peer(cx, |device, peer| {
        let expected = |scale: u32| (0..LEN as u32).map(move |i| i * scale);
        for scale in 1..10 {
            let shared = (device.arange(0, LEN as u32, 1)? * scale).to_placement(Peer)?;
            let live = peer.stats().bytes_live;
            let (seen, moved) = traffic(&[device, peer], || shared.flip(0)?.to_device(peer))?;
            assert_eq!((moved, peer.stats().bytes_live), ([0; 3], live));
            // The owner's last use of the array must not write over what the peer has yet to read.
            let theirs = seen + 1;
            theirs.eval()?;
            let ours = shared + 5;
            ours.eval()?;
            check_equal(&theirs, &[LEN], &Vec::from_iter(expected(scale).rev().map(|x| x + 1)))?;

            // A view that starts at no binding's alignment skips the host too.
            let (tail, moved) = traffic(&[device, peer], || theirs.slice(s![3..])?.to_device(device))?;
            assert_eq!(moved, [0, 0, 4 * (LEN as u64 - 3)]);
            check_same(&tail, &theirs.slice(s![3..])?)?;
        }
        Ok(())
    })
}

fn inline_arrays_are_arguments(cx: &Context) -> Outcome {
    let device = cx.device();
    let x = device.from_vec((0..4000).map(|i| i as f32).collect(), [1000, 4])?;
    for (round, scale) in [1_f32, -0.5, 8.0].into_iter().enumerate() {
        let live = [&device, &Device::cpu()].map(|device| device.stats().bytes_live);
        let weights = [scale, 2.0 * scale, 3.0, 4.0];
        let inline = Device::cpu().from_slice(&weights, [4])?.to_placement(Inline)?.to_device(&device)?;
        assert_eq!(inline.placement(), Inline);
        assert_eq!([&device, &Device::cpu()].map(|device| device.stats().bytes_live), live);
        let y = &x * &inline;
        let ((), counts) = cx.count(|| Ok(y.eval()?))?;
        assert_eq!((counts.launched, counts.uploaded, counts.peak), (1, 0, 16_000));
        ensure!(round == 0 || counts.compiled == 0, "new inline elements compiled a kernel");
        check_equal(&y, &[1000, 4], &Vec::from_iter((0..4000).map(|i| i as f32 * weights[i % 4])))?;
    }
    Ok(())
}

fn host_arrays_are_uploaded_for_each_use(cx: &Context) -> Outcome {
    let device = cx.device();
    let (live, host) = (device.stats().bytes_live, placed(&device, Host)?);
    if device.is_gpu() {
        assert_eq!(device.stats().bytes_live, live);
    }
    for _ in 0..2 {
        let ((), moved) = traffic(&[&device], || (&host * 2).eval())?;
        assert_eq!(moved, [if device.is_gpu() { BYTES } else { 0 }, 0, 0]);
    }
    let (on_cpu, moved) = traffic(&[&device], || host.to_device(&Device::cpu()))?;
    assert_eq!(moved, [0; 3]);
    check_whole(&on_cpu)
}

fn missing_memory_is_an_error(cx: &Context) -> Outcome {
    let (device, a) = (cx.device(), Array::<u8>::ones([65])?);
    let error = check_error(a.to_placement(Inline), &["65", "64"])?;
    ensure!(matches!(error, Error::TooLarge { .. }), "{error:?}");
    for missing in ALL.into_iter().filter(|placement| !device.info().placements.contains(placement)) {
        check_error(a.to_placement(missing), &[&device.to_string(), &format!("{missing:?}")])?;
    }
    check_equal(&a, &[65], &[1; 65])
}
