// One triangle that covers the canvas. Each fragment takes its pixel from the array.

@group(0) @binding(0) var<storage, read> pixels: array<u32>;

struct Corner {
    @builtin(position) position: vec4f,
    @location(0) @interpolate(flat) columns: u32,
}

@vertex
fn corner(@builtin(vertex_index) index: u32, @builtin(instance_index) columns: u32) -> Corner {
    return Corner(vec4f(f32(index & 1u) * 4.0 - 1.0, f32(index >> 1u) * 4.0 - 1.0, 0.0, 1.0), columns);
}

@fragment
fn colour(at: Corner) -> @location(0) vec4f {
    return unpack4x8unorm(pixels[u32(at.position.y) * at.columns + u32(at.position.x)]);
}
