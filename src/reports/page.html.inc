R"html(
<header>
  <h1>Build timeline</h1>
  <p id="directory"></p>
</header>
<noscript><p>This page needs JavaScript to draw the build.</p></noscript>
<dl id="facts"></dl>
<section>
  <div class="heading">
    <h2>Memory</h2>
    <ul class="legend">
      <li><i class="used"></i>Used by jobs</li>
      <li><i class="budget"></i>Available to jobs</li>
      <li><i class="limit"></i>Limit</li>
      <li><i class="short"></i>Jobs waiting or paused</li>
    </ul>
  </div>
  <canvas id="memory" role="img" aria-label="Memory use over time"></canvas>
  <div class="heading">
    <h2>Jobs</h2>
    <ul class="legend">
      <li><i class="ramp"></i>Light to heavy</li>
      <li><i class="wait"></i>Waited first</li>
      <li><i class="paused"></i>Paused</li>
      <li><i class="parked"></i>Parked on disk</li>
      <li><i class="evicted"></i>Evicted</li>
      <li><i class="died"></i>Killed or failed</li>
    </ul>
  </div>
  <canvas id="jobs" role="img" aria-label="A bar for each job"></canvas>
  <div class="controls">
    <input id="search" type="search" placeholder="Find a job" aria-label="Find a job">
    <button id="reset" hidden>Show the whole build</button>
    <span id="hint">Drag across a chart to zoom in.</span>
  </div>
</section>
<section>
  <h2>Heaviest jobs</h2>
  <table>
    <thead>
      <tr><th>Output<th colspan="2">Peak<th>Time<th>Waited<th>Outcome</tr>
    </thead>
    <tbody id="heaviest"></tbody>
  </table>
</section>
<div id="selection" hidden></div>
<div id="tip" hidden></div>
)html"
