use fusor::Inexact;
use fusor::fft::{self, Norm};
use fusor::signal::*;

use super::{Part, SCIPY, Table, given};
use crate::prelude::*;

const BANDS: [(&str, Band); 4] = [
    ("lowpass", Band::Lowpass(0.2)),
    ("highpass", Band::Highpass(0.3)),
    ("bandpass", Band::Bandpass(0.2, 0.5)),
    ("bandstop", Band::Bandstop(0.2, 0.5)),
];

pub fn designs_are_scipys(_: &Context) -> Outcome {
    let agrees = |values: Vec<f64>, name: String| {
        let (shape, _) = SCIPY.elements::<f64>(&name)?;
        SCIPY.check_close(&Device::cpu().from_vec(values, shape)?, &name, 1e-11)
    };
    for (name, band) in BANDS {
        for order in [1, 4, 5] {
            let (b, a) = butter(order, band)?;
            agrees([b, a].concat(), format!("butter {order} {name}"))?;
        }
        agrees(firwin(11, band, Window::Hamming)?, format!("firwin {name}"))?;
    }
    agrees(firwin(8, Band::Lowpass(0.4), Window::Kaiser(5.0))?, "firwin even".into())?;
    use Window::*;
    let windows = [
        Boxcar,
        Bartlett,
        Hann,
        Hamming,
        Blackman,
        BlackmanHarris,
        Flattop,
        Kaiser(8.0),
        Tukey(0.6),
        Gaussian(1.5),
    ];
    for (number, window) in windows.into_iter().enumerate() {
        agrees([window.periodic(8)?, window.symmetric(7)?].concat(), format!("window {number}"))?;
    }
    check_close(&get_window::<f32>(Hamming, 8)?, &[8], &Hamming.periodic(8)?, 1e-7)
}

pub(super) fn recursions<T: Part>(table: &mut Table) -> Outcome
where
    Complex<T>: Inexact<Part = T> + Sample,
{
    let [long, image] = &given::<T, _>(["long", "image"])?;
    for (name, band) in BANDS {
        let sos = butter_sos(5, band)?;
        table.row(format!("sosfilt {name}"), || sosfilt(&sos, long, 1)?.slice(s![.., ..;7]));
        table.row(format!("sosfiltfilt {name}"), || sosfiltfilt(&sos, long, -1)?.slice(s![.., ..;7]));
    }
    table.row("lfilter", || lfilter(&[1.0, 0.5, -0.25], &[2.0, -1.0, 0.5], long, 1)?.slice(s![.., ..;7]));
    table.row("lfilter down", || lfilter(&[1.0], &[1.0, -1.0], image, 0));
    table.row("lfilter plain", || {
        lfilter(&Vec::from_iter((0..9).map(|k| f64::from(k) / 8.0)), &[2.0], image, 1)
    });
    table.row("lfilter complex", || {
        lfilter(&[1.0, 2.0], &[1.0, 0.5], &Array::from_parts(image, &image.flip(0)?)?, 1)
    });
    table.row("sosfilt sharp", || {
        sosfilt(&butter_sos(8, Band::Lowpass(0.01))?, &long.slice(s![0])?.tile(30)?, 0)?.slice(s![..;99])
    });
    for (up, down) in [(2, 1), (1, 3), (3, 2), (14, 10), (160, 441), (1201, 1000)] {
        table.row(format!("resample {up} {down}"), || resample_poly(&long.slice(s![.., ..40])?, up, down, 1));
    }
    Ok(())
}

pub(super) fn spectra<T: Part>(table: &mut Table) -> Outcome
where
    Complex<T>: Inexact<Part = T> + Sample,
{
    let [long, image] = &given::<T, _>(["long", "image"])?;
    for (len, overlap) in [(16, 8), (9, 7)] {
        let (segments, short) = (Segments::new(len).overlap(overlap), &long.slice(s![.., ..30])?);
        table.row(format!("stft {len}"), || stft(short, segments));
        table.row(format!("istft {len}"), || istft(&stft(short, segments)?.square(), segments));
        table.row(format!("frequencies {len}"), || Ok(welch(long, 50.0, segments)?.0));
        table.row(format!("welch {len}"), || Ok(welch(long, 50.0, segments.window(Window::Hamming))?.1));
    }
    (0..2).for_each(|axis| table.row(format!("hilbert {axis}"), || hilbert(image, axis)));
    Ok(())
}

pub(super) fn rolling<T: Part>(table: &mut Table) -> Outcome {
    let [holed] = &given::<T, _>(["holed"])?;
    for window in [300, 31, 4, 1] {
        let mut row = |name: &str, work: &dyn Fn() -> Result<Array<T>>| {
            table.row(format!("rolling_{name} {window}"), || work()?.slice(s![.., ..;5]))
        };
        row("var", &|| rolling_var(holed, window, 1, 0));
        row("max", &|| rolling_max(holed, window, 1));
        row("sum", &|| rolling_sum(holed, window, 1));
        row("mean", &|| Ok(rolling_mean(&holed.t(), window, 0)?.t()));
        row("min", &|| rolling_min(holed, window, -1));
    }
    Ok(())
}

pub fn a_large_mean_costs_a_rolling_variance_nothing(_: &Context) -> Outcome {
    let prices = Array::from_vec((0..500).map(|day| 1e6 + (day % 2) as f32).collect(), [500])?;
    check_close(&rolling_var(&prices, 100, 0, 0)?, &[401], &[0.25; 401], 1e-6)
}

pub(super) fn cosines<T: Part>(table: &mut Table) -> Outcome
where
    Complex<T>: Inexact<Part = T> + Sample,
{
    let [image] = &given::<T, _>(["image"])?;
    let (complex, parts) =
        (Array::from_parts(image, &image.flip(0)?)?, [image.slice(s![.., ..2])?, image.slice(s![..3])?]);
    let norms = [
        (0, "backward", Norm::Backward),
        (1, "ortho", Norm::Ortho),
        (0, "ortho", Norm::Ortho),
        (1, "forward", Norm::Forward),
    ];
    macro_rules! transforms {
        ($($name:ident $with:ident)*) => {$(
            table.row(stringify!($name), || fft::$name(&complex, -1));
            for (kind, (axis, scaling, norm)) in (1..=4).flat_map(|kind| norms.map(|norm| (kind, norm))) {
                table.row(format!("{} {kind} {axis} {scaling}", stringify!($name)), || fft::$with(&parts[axis], axis, kind, norm));
            }
        )*};
    }
    transforms!(dct dct_with idct idct_with dst dst_with idst idst_with);
    Ok(())
}
