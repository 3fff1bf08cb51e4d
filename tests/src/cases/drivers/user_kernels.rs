//! Users' own kernels.

use fusor::kernel::{Call, Dialect, Kernel, KernelBuilder, Outputs};

use crate::prelude::*;

pub const CASES: &[Case] = cases![
    ordered_with_lazy_work,
    any_view_or_placement_is_an_input,
    scalars_arrive_whole,
    workgroups_share_memory_on_two_axes,
    an_output_can_start_as_a_copy,
    a_compile_error_has_the_log,
    a_missing_body_is_an_error,
    wrong_declarations,
    wrong_arguments,
    wrong_grids,
    a_trap_loses_only_its_device,
];

const THREADS: usize = 64;

/// Gives each dialect `statements`, to run for each `i` below the scalar `n`.
fn for_each_index(builder: KernelBuilder, statements: &str) -> KernelBuilder {
    let body = |start: &str| format!("{start}; if (i < n) {{ {statements} }}");
    builder
        .scalar::<u32>("n")
        .source(Dialect::Wgsl, body("let i = global_id.x"))
        .source(Dialect::OpenCl, body("uint i = get_global_id(0)"))
        .source(Dialect::Cuda, body("unsigned i = blockIdx.x * blockDim.x + threadIdx.x"))
}

/// Runs a kernel of [`for_each_index`] over `n` indices.
fn run_over(call: Call, n: usize) -> Result<Outputs> {
    run(call.scalar("n", n as u32).grid(n.div_ceil(THREADS), THREADS))
}

fn run(call: Call) -> Result<Outputs> {
    // SAFETY: each body here writes every element of its outputs once, and stays within its arrays.
    unsafe { call.run() }
}

/// `z = a * x + y`
fn axpy_kernel() -> Result<Kernel> {
    let builder = Kernel::builder("axpy").input::<i32>("x").scalar::<i32>("a").output::<i32>("z");
    for_each_index(builder.input::<i32>("y"), "z[i] = a * x[i] + y[i];")
        .host(|args| {
            let (a, x, y) = (args.scalar::<i32>("a")?, args.input::<i32>("x")?, args.input::<i32>("y")?);
            args.output("z")?.iter_mut().enumerate().for_each(|(i, z)| *z = a * x[i] + y[i]);
            Ok(())
        })
        .build()
}

fn axpy(a: i32, x: &Array<i32>, y: &Array<i32>) -> Result<Array<i32>> {
    let call = axpy_kernel()?.call(&x.device()).scalar("a", a).input("x", x).input("y", y);
    run_over(call.output("z", x.shape()), x.len())?.get("z")
}

fn ordered_with_lazy_work(cx: &Context) -> Outcome {
    let start: Vec<i32> = (0..1000).collect();
    let (mut x, mut expected) = (Array::from_slice(&start, [1000])?, start);
    for round in 0..20 {
        let ((), counts) = cx.count(|| {
            x = axpy(round - 10, &(&x % 7), &x)? + 1;
            Ok(())
        })?;
        ensure!(round < 2 || counts.compiled == 0, "round {round} compiled a kernel");
        expected.iter_mut().for_each(|x| *x += (round - 10) * (*x % 7) + 1);
    }
    check_equal(&x, &[1000], &expected)
}

fn any_view_or_placement_is_an_input(cx: &Context) -> Outcome {
    let a = Array::from_vec((0..640).collect(), [10, 64])?;
    let mut inputs = vec![
        a.t(),
        a.slice(s![3.., ..])?,
        a.flatten().slice(s![5..])?,
        a.slice(s![..;-2, 1])?,
        a.slice(s![2, ..])?.broadcast_to([3, 64])?,
        a.slice(s![4, 4])?,
        a.slice(s![..0, ..])?,
        Array::full([70], 9)?,
    ];
    for placement in cx.device().info().placements {
        inputs.push(a.slice(s![1, 2..12])?.to_placement(placement)?);
    }
    for x in inputs {
        let expected: Vec<_> = x.to_vec()?.iter().map(|x| 4 * x).collect();
        check_equal(&axpy(3, &x, &x)?, x.shape(), &expected)?;
    }
    Ok(())
}

fn scalar_arrives<T: Sample>(cx: &Context, value: T) -> Outcome {
    if !cx.device().supports(T::DTYPE) || (size_of::<T>() == 8 && !cx.device().info().native_int64) {
        return Ok(());
    }
    // A narrow scalar before it shows any fault of alignment.
    let builder = Kernel::builder("fill").scalar::<f32>("unused").scalar::<T>("value").output::<T>("y");
    let fill = for_each_index(builder, "y[i] = value;").host(|args| {
        args.output::<T>("y")?.fill(args.scalar("value")?);
        Ok(())
    });
    let call = fill.build()?.call(&cx.device()).scalar("unused", 1_f32).scalar("value", value);
    check_equal(&run_over(call.output("y", [3]), 3)?.get("y")?, &[3], &[value; 3])
}

fn scalars_arrive_whole(cx: &Context) -> Outcome {
    scalar_arrives(cx, i32::MIN)?;
    scalar_arrives(cx, u32::MAX)?;
    scalar_arrives(cx, -0x1234_5678_9abc_def0_i64)?;
    scalar_arrives(cx, u64::MAX - 1)?;
    scalar_arrives(cx, 10_f32 / 9.0)?;
    scalar_arrives(cx, 10_f64 / 9.0)
}

/// Transposes each 8 × 8 tile of a 16 × 24 matrix.
fn workgroups_share_memory_on_two_axes(cx: &Context) -> Outcome {
    let c = |shared: &str, [row, column, y, x]: [&str; 4], barrier: &str| {
        format!(
            "{shared} float tile[8][8];
             int i = ({row}) * WIDTH + {column};
             tile[{y}][{x}] = a[i];
             {barrier};
             b[i] = tile[{x}][{y}];"
        )
    };
    let opencl = ["get_global_id(1)", "get_global_id(0)", "get_local_id(1)", "get_local_id(0)"];
    let cuda = ["blockIdx.y * 8 + threadIdx.y", "blockIdx.x * 8 + threadIdx.x", "threadIdx.y", "threadIdx.x"];
    let wgsl = "let i = global_id.y * WIDTH + global_id.x;
                tile[local_id.y][local_id.x] = a[i];
                workgroupBarrier();
                b[i] = tile[local_id.x][local_id.y];";
    let kernel = Kernel::builder("tiles")
        .input::<f32>("a")
        .output::<f32>("b")
        .header(Dialect::Wgsl, "const WIDTH = 24u;")
        .header(Dialect::Wgsl, "var<workgroup> tile: array<array<f32, 8>, 8>;")
        .header(Dialect::OpenCl, "#define WIDTH 24")
        .header(Dialect::Cuda, "#define WIDTH 24")
        .source(Dialect::Wgsl, wgsl)
        .source(Dialect::OpenCl, c("__local", opencl, "barrier(CLK_LOCAL_MEM_FENCE)"))
        .source(Dialect::Cuda, c("__shared__", cuda, "__syncthreads()"))
        .host(|args| {
            let (a, width) = (args.input::<f32>("a")?, args.shape("a")?[1]);
            for (i, b) in args.output("b")?.iter_mut().enumerate() {
                let (row, column) = (i / width, i % width);
                *b = a[(row / 8 * 8 + column % 8) * width + column / 8 * 8 + row % 8];
            }
            Ok(())
        })
        .build()?;
    let a = Array::arange(0_f32, 384.0, 1.0)?.reshape([16, 24])?;
    let b = run(kernel.call(&cx.device()).input("a", &a).output("b", [16, 24]).grid([3, 2], [8, 8]))?;
    let on_cpu = a.to_device(&Device::cpu())?;
    check_same(&b.get("b")?, &on_cpu.reshape([2, 8, 3, 8])?.swap_axes(1, 3)?.reshape([16, 24])?)
}

fn an_output_can_start_as_a_copy(cx: &Context) -> Outcome {
    let builder = Kernel::builder("double_front").output::<u32>("y").output::<u32>("old");
    let kernel = for_each_index(builder, "old[i] = y[i]; y[i] += y[i];").host(|args| {
        for (y, old) in args.output::<u32>("y")?.iter_mut().zip(args.output("old")?) {
            (*old, *y) = (*y, 2 * *y);
        }
        Ok(())
    });
    let start = Array::from_vec(vec![0_u32, 1, 2, 3, 4, 5], [6])?.slice(s![1..])?;
    let outputs =
        run_over(kernel.build()?.call(&cx.device()).output_from("y", &start).output("old", [2]), 2)?;
    check_equal(&outputs.get("y")?, &[5], &[2_u32, 4, 3, 4, 5])?;
    check_equal(&outputs.get("old")?, &[2], &[1_u32, 2])?;
    check_equal(&start, &[5], &[1, 2, 3, 4, 5])
}

fn a_compile_error_has_the_log(cx: &Context) -> Outcome {
    let device = cx.device();
    if device.is_cpu() {
        return skip("no dialect");
    }
    let x = Array::from_vec(vec![1, 2], [2])?;
    let live = device.stats().bytes_live;
    for (statements, word) in [("y[i] = undeclared_name;", "undeclared_name"), ("y[i] = 1; \0 ]", "")] {
        let kernel = for_each_index(Kernel::builder("typo").output::<i32>("y"), statements).build()?;
        // The failure is not cached as a kernel.
        for _ in 0..2 {
            let result = run_over(kernel.call(&device).output("y", [2]), 2);
            let error = check_error(result, &[&device.to_string(), word])?;
            ensure!(matches!(error, Error::Compile { .. }), "{error:?}");
        }
    }
    assert_eq!(device.stats().bytes_live, live);
    check_equal(&axpy(2, &x, &x)?, &[2], &[3, 6])
}

fn a_missing_body_is_an_error(cx: &Context) -> Outcome {
    let (other, advice) = match cx.device().backend() {
        BackendKind::Cpu => (Dialect::Cuda, "`host`"),
        BackendKind::Wgpu => (Dialect::Cuda, "Dialect::Wgsl"),
        BackendKind::OpenCl => (Dialect::Cuda, "Dialect::OpenCl"),
        _ => (Dialect::Wgsl, "Dialect::Cuda"),
    };
    let kernel = Kernel::builder("foreign").output::<f32>("y").source(other, "y[0] = 1.0;").build()?;
    check_error(run(kernel.call(&cx.device()).output("y", [1]).grid(1, 1)), &["foreign", advice]).map(drop)
}

fn wrong_declarations(_: &Context) -> Outcome {
    let start = || Kernel::builder("k").output::<f32>("y").source(Dialect::Wgsl, "");
    for name in ["", "1x", "x y", "x; }", "é", "_x"] {
        check_error(start().input::<f32>(name).build(), &[&format!("{name:?}"), "name"])?;
    }
    check_error(start().input::<f32>("fusor_x").build(), &["fusor_x"])?;
    check_error(start().scalar::<f32>("y").build(), &["\"y\"", "earlier"])?;
    check_error(start().scalar::<u8>("s").build(), &["\"s\"", "u32"])?;
    check_error(start().scalar::<Complex<f32>>("s").build(), &["\"s\"", "f32"])?;
    check_error(Kernel::builder("k").input::<f32>("x").source(Dialect::Wgsl, "").build(), &["no output"])?;
    check_error(Kernel::builder("k").output::<f32>("y").build(), &["nothing to run"]).map(drop)
}

fn wrong_arguments(cx: &Context) -> Outcome {
    let (kernel, x) = (axpy_kernel()?, Array::from_vec(vec![1, 2], [2])?);
    let without_x = || kernel.call(&cx.device()).scalar("a", 2).input("y", &x).output("z", [2]);
    let whole = || without_x().input("x", &x);
    let wrong: [(Call, &[&str]); 6] = [
        (without_x(), &["axpy", "input \"x\"", "not given"]),
        (whole().input("x", &x), &["\"x\"", "twice"]),
        (whole().input("w", &x), &["no input \"w\"", "[\"x\", \"y\"]"]),
        (whole().scalar("x", 1), &["no scalar \"x\""]),
        (without_x().input("x", &x.cast::<f32>()?), &["\"x\"", "i32", "f32"]),
        (kernel.call(&cx.device()).scalar("a", 2_u32), &["\"a\"", "i32", "u32"]),
    ];
    for (call, words) in wrong {
        check_error(run_over(call, 2), words)?;
    }
    let absurd = kernel.call(&cx.device()).scalar("a", 2).input("x", &x).input("y", &x);
    check_error(run_over(absurd.output("z", [usize::MAX, 2]), 2), &["too large"])?;
    if cx.device().is_gpu() {
        let elsewhere = without_x().input("x", &x.to_device(&Device::cpu())?);
        check_error(run_over(elsewhere, 2), &["cpu:0", &cx.device().to_string(), "to_device"])?;
    }
    let outputs = run_over(whole(), 2)?;
    check_error(outputs.get::<f32>("z"), &["i32", "f32"])?;
    check_error(outputs.get::<i32>("x"), &["no output \"x\""])?;
    check_equal(&outputs.get("z")?, &[2], &[3, 6])
}

fn wrong_grids(cx: &Context) -> Outcome {
    let Some(limit) = cx.device().info().max_workgroup_size.filter(|_| cx.device().is_gpu()) else {
        return skip("no dialect");
    };
    let (kernel, x) = (axpy_kernel()?, Array::from_vec(vec![1, 2], [2])?);
    let call = || {
        kernel
            .call(&cx.device())
            .scalar("a", 2)
            .scalar("n", 2_u32)
            .input("x", &x)
            .input("y", &x)
            .output("z", [2])
    };
    check_error(run(call()), &["`grid`"])?;
    check_error(run(call().grid(1, 0)), &["at least one thread"])?;
    check_error(run(call().grid([1, 1, 1, 1], 2)), &["three axes"])?;
    check_error(run(call().grid(1, limit as usize + 1)), &["too large", &limit.to_string()])?;
    check_error(run(call().grid([1, 1 << 31], 2)), &["too large", "workgroups"])?;
    check_error(run(call().grid(usize::MAX, 2)), &["too large"])?;
    check_equal(&run(call().grid(1, 2))?.get("z")?, &[2], &[3, 6])
}

fn a_trap_loses_only_its_device(cx: &Context) -> Outcome {
    if cx.device().backend() != BackendKind::Cuda {
        return skip("CUDA's");
    }
    cx.in_new_process(&[], || {
        let (device, x) = (cx.device(), Array::from_vec(vec![1, 2], [2])?);
        let on_cpu = x.to_device(&Device::cpu())?;
        let kernel = Kernel::builder("trap").output::<i32>("y").source(Dialect::Cuda, "__trap();").build()?;
        let trapped = run(kernel.call(&device).output("y", [1]).grid(1, 1)).and_then(|_| device.sync());
        for result in [trapped, x.to_vec().map(drop), (&x + 1).eval(), on_cpu.to_device(&device).map(drop)] {
            ensure!(matches!(result, Err(Error::DeviceLost { .. })), "{result:?}");
        }
        drop(x);
        device.trim();
        check_equal(&(on_cpu + 1), &[2], &[2, 3])
    })
}
