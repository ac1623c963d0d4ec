// Three planes through one point of a volume. viewer.py packs the data, as [x, y, z] in RAS order.
(async () => {
  const viewer = document.getElementById("viewer");
  const data = JSON.parse(document.getElementById("viewer-data").textContent);
  const toggle = document.getElementById("show-evidence");
  const point = [...data.start];
  const strides = [data.shape[1] * data.shape[2], data.shape[2], 1];

  async function unpack(text) {
    if (!text) return null;
    const deflated = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
    const inflated = deflated.stream().pipeThrough(new DecompressionStream("deflate"));
    return new Uint8Array(await new Response(inflated).arrayBuffer());
  }

  const [grey, evidence, palette] = await Promise.all(
    [data.grey, data.evidence, data.palette].map(unpack),
  );

  // A plane cuts one axis. Of the other two, the first runs to the right and the second upwards.
  const planes = [...viewer.querySelectorAll(".plane")].map((element, axis) => {
    const [across, up] = [0, 1, 2].filter((other) => other !== axis);
    const [canvas, slider, label] = ["canvas", "input", "output"].map((tag) => element.querySelector(tag));
    return { element, canvas, slider, label, axis, across, up };
  });

  function paint({ canvas, axis, across, up }) {
    const picture = new ImageData(canvas.width, canvas.height);
    let pixel = 0;
    for (let row = canvas.height - 1; row >= 0; row--) {
      for (let column = 0; column < canvas.width; column++) {
        const voxel = point[axis] * strides[axis] + column * strides[across] + row * strides[up];
        for (let channel = 0; channel < 3; channel++) {
          picture.data[pixel++] = level(voxel, channel);
        }
        picture.data[pixel++] = 255;
      }
    }
    canvas.getContext("2d").putImageData(picture, 0, 0);
  }

  function level(voxel, channel) {
    if (!toggle?.checked) return grey[voxel];
    const colour = 4 * evidence[voxel];
    const opacity = palette[colour + 3] / 255;
    return opacity * palette[colour + channel] + (1 - opacity) * data.dimming * grey[voxel];
  }

  function draw() {
    for (const plane of planes) {
      const { element, slider, label, axis, across, up } = plane;
      const millimetres = Math.round(data.originMm[axis] + point[axis] * data.voxelMm);
      paint(plane);
      slider.value = point[axis];
      label.value = `${"xyz"[axis]} = ${millimetres} mm`;
      slider.setAttribute("aria-valuetext", label.value);
      element.style.setProperty("--across", (point[across] + 0.5) / data.shape[across]);
      element.style.setProperty("--up", (point[up] + 0.5) / data.shape[up]);
    }
  }

  function move(axis, index) {
    point[axis] = Math.min(Math.max(Math.floor(index), 0), data.shape[axis] - 1);
  }

  for (const { canvas, slider, axis, across, up } of planes) {
    const follow = (event) => {
      const box = canvas.getBoundingClientRect();
      move(across, (canvas.width * (event.clientX - box.left)) / box.width);
      move(up, (canvas.height * (box.bottom - event.clientY)) / box.height);
      draw();
    };
    const steps = {
      ArrowLeft: [across, -1], ArrowRight: [across, 1],
      ArrowDown: [up, -1], ArrowUp: [up, 1],
      PageDown: [axis, -1], PageUp: [axis, 1],
    };
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId); // The browser ends it, wherever the drag ends.
      follow(event);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) follow(event);
    });
    canvas.addEventListener("keydown", (event) => {
      if (!(event.key in steps) || event.altKey || event.ctrlKey || event.metaKey) return;
      const [moved, step] = steps[event.key];
      event.preventDefault();
      move(moved, point[moved] + step);
      draw();
    });
    slider.addEventListener("input", () => {
      move(axis, slider.valueAsNumber);
      draw();
    });
  }
  toggle?.addEventListener("change", draw);
  draw();
  viewer.hidden = false;
})();
