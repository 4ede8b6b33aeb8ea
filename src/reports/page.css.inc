R"css(
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --text: #1b2330; --faint: #626d7e; --rule: #e3e7ed;
  --used: #2b6cd4; --light: #c9dcf7; --heavy: #173f8f;
  --wait: #eab02b; --short: #fcf1d3; --evicted: #e8711a; --died: #cf2440; --paused: #8b94a3;
  --parked: #7a5bc7;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f131a; --card: #181e28; --text: #e5e9f0; --faint: #96a1b3; --rule: #2a3342;
    --used: #66a3ff; --light: #283c5e; --heavy: #9cc6ff;
    --wait: #e9bb45; --short: #2a2820; --evicted: #f58a3c; --died: #f2566e; --paused: #737e90;
    --parked: #9d82e3;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 1400px; margin: 0 auto; padding: 24px;
  background: var(--page); color: var(--text);
  font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums;
}
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 16px; }
h1 { margin: 0; font-size: 22px; }
h2 { margin: 0; font-size: 15px; }
header p { margin: 0; color: var(--faint); overflow-wrap: anywhere; }
section, #facts div { background: var(--card); border: 1px solid var(--rule); border-radius: 8px; }
section { margin-top: 12px; padding: 16px; }

#facts {
  display: grid; grid-template-columns: repeat(auto-fit, minmax(170px, 1fr)); gap: 12px;
  margin: 16px 0 0;
}
#facts div { padding: 12px 16px; }
#facts dt, #facts small, #hint, th, .legend { color: var(--faint); font-size: 12px; }
#facts dd { margin: 0; font-size: 22px; font-weight: 600; }
#facts small { display: block; font-weight: 400; overflow-wrap: anywhere; }

.heading, .controls { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 12px; }
.legend { display: flex; flex-wrap: wrap; gap: 0 16px; margin: 0 0 0 auto; padding: 0; }
.legend li { display: flex; align-items: center; gap: 6px; }
.legend i { width: 14px; height: 10px; border-radius: 2px; }
.legend .used { background: var(--light); border-top: 2px solid var(--used); }
.legend .budget { height: 0; border-top: 2px dotted var(--faint); border-radius: 0; }
.legend .limit { height: 0; border-top: 2px solid var(--died); border-radius: 0; }
.legend .short { background: var(--short); border-bottom: 3px solid var(--wait); }
.legend .ramp { width: 40px; background: linear-gradient(90deg, var(--light), var(--heavy)); }
.legend .wait { width: 4px; background: var(--wait); }
.legend .paused { background: var(--paused); }
.legend .parked { background: var(--parked); }
.legend .evicted { background: var(--evicted); }
.legend .died { background: var(--died); }
canvas { display: block; width: 100%; margin: 8px 0; cursor: crosshair; touch-action: pan-y; }
input, button {
  padding: 4px 10px; border: 1px solid var(--rule); border-radius: 6px;
  background: var(--page); color: inherit; font: inherit;
}
button { cursor: pointer; }

table { width: 100%; margin-top: 4px; border-collapse: collapse; }
th, td { padding: 5px 0 5px 20px; text-align: right; white-space: nowrap; font-weight: 400; }
td { border-top: 1px solid var(--rule); }
th:nth-child(2), th:last-child, td:last-child { text-align: left; }
th:first-child, td:first-child {
  width: 100%; padding-left: 0; text-align: left; white-space: normal; overflow-wrap: anywhere;
}
td i { display: block; height: 8px; border-radius: 2px; background: var(--used); }
td:nth-child(3) { min-width: 14vw; padding-left: 10px; }
@media (max-width: 700px) {
  body { padding: 12px; }
  th, td { padding-left: 8px; }
  td:nth-child(3) { min-width: 0; padding: 0; }
  th:nth-child(4), td:nth-child(5) { display: none; }
}

#selection, #tip { position: fixed; pointer-events: none; }
#selection { background: var(--used); opacity: .2; }
#tip {
  width: max-content; max-width: min(480px, 90vw); padding: 8px 12px; border-radius: 6px;
  background: var(--text); color: var(--page); font-size: 13px; overflow-wrap: anywhere;
}
#tip div:first-child { font-weight: 600; }
)css"
