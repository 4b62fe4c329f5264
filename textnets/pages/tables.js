// A search box with data-filters="ID" hides the rows of that table which lack its text. A row's
// data-key is matched whole, and a link with data-query puts its key into the box that it leads to.
function filter(box) {
  const wanted = box.value.toLowerCase(), rows = [...document.getElementById(box.dataset.filters).tBodies[0].rows];
  const isKey = rows.some(row => row.dataset.key === box.value);
  for (const row of rows) {
    row.hidden = isKey ? row.dataset.key !== box.value : !row.textContent.toLowerCase().includes(wanted);
  }
}
for (const box of document.querySelectorAll("input[data-filters]")) {
  box.addEventListener("input", () => filter(box));
  addEventListener("pageshow", () => filter(box));
}
for (const link of document.querySelectorAll("a[data-query]")) {
  link.addEventListener("click", () => {
    const box = document.querySelector(link.hash);
    box.value = link.dataset.query;
    filter(box);
  });
}

// A table that is too wide for the screen shows each row as a block, with its headings beside the
// values. A matrix has no such form, and keeps its shape.
function stackWideTables() {
  for (const table of document.querySelectorAll("table:not(.keeps-shape)")) {
    table.classList.remove("stacked");
    if (table.offsetWidth <= document.body.clientWidth - 2 * parseFloat(getComputedStyle(document.body).paddingLeft) + 1) continue;
    const headings = [...table.tHead?.rows[0].cells ?? []].map(cell => cell.textContent.trim());
    for (const cell of table.querySelectorAll("tbody td")) {
      if (headings[cell.cellIndex]) cell.dataset.heading = headings[cell.cellIndex];
    }
    table.classList.add("stacked");
  }
}
stackWideTables();
addEventListener("resize", stackWideTables);
