// Every number that the governor decides by. None is a setting: the struct exists so that each has
// a name and a reason, and so that a benchmark can vary it. Plain numbers are ratios.
#pragma once

#include "base/bytes.h"
#include "base/duration.h"

namespace headroom {

struct Tuning {
  // The reserve: page cache that compilers need for their own code and headers.
  Bytes reserve_base = 24_MiB;
  double reserve_share = 1.0 / 32;         // Of the limit, on top of that.
  double largest_reserve_share = 1.0 / 6;  // A tiny limit must leave room for a job.
  Bytes largest_reserve = 1_GiB;
  double group_kill_reserve = 1.75;  // Times as much where one kill would be the last.
  double low_share = 0.15;           // Of the limit left. earlyoom acts at a tenth.

  // Thrashing: running from code that is evicted as fast as it is read.
  Seconds thrash_window = 750ms;
  double near_limit_share = 1.0 / 3;  // With more of the limit left, faults are only reading.
  double thrash_stall_share = 0.6;    // It holds PSI at 70%; copying files reaches 27%.
  double thrash_refaults = 5000;      // A second. Reading files again refaults too, but only
  double thrash_major_faults = 200;   // evicted code also faults this often.
  double crawl_stall_share = 0.25;    // A slow disk keeps all those rates low, so less of each
  double crawl_major_faults = 80;     // will do when both are seen together.
  double stuck_core_share = 1.0 / 8;  // A thrashing job that computes less than this is stuck,
  double slow_core_share = 1.0 / 30;  // or this, if it may only be reading its input.
  double hidden_limit_step = 0.8;     // Of what jobs held, after a stall or a second kill.
  Seconds lesson_lifetime = 120s;     // A stranger may have caused it, so it is tested again.

  // Sampling.
  Seconds slowest_sample = 100ms;        // Often enough to catch peaks,
  Seconds slowest_sample_per_job = 8ms;  // and rarely enough to cost well under 1% of a core.
  double sample_share = 1.0 / 32;        // Of the youngest job's work, if that is longer.
  Seconds longest_between_samples = 600ms;
  Seconds fastest_sample = 5ms;
  Seconds fastest_sample_per_job = 0.1ms;
  Seconds waiting_sample = 20ms;       // While we wait for a job to be gone.
  Seconds out_of_turn_sample = 500ms;  // While we wait for another instance to ring.
  Seconds fresh_sample = 4ms;          // A wave of jobs starts on nothing older.
  Bytes sprint_per_core = 2_GiB;       // A second: about as fast as a core touches new pages.
  double huge_page_speed = 3;          // Times that, where the kernel hands out huge ones.
  double sprinting_cores = 4;          // More seldom break into a sprint at once.
  Seconds growth_memory = 150ms;       // Growth is believed at once and forgotten over this.
  Seconds busy_memory = 300ms;
  Seconds exit_echo = 300ms;         // A process stays charged this long after it shows no size.
  Bytes slowest_growth = 1_MiB;      // A second. Pausing anything slower gains nothing.
  Seconds idle_after = 10s;          // With no sign of life, it is a server or blocked.
  double waiting_core_share = 0.25;  // A job that wants less of a core than this only waits.
  Bytes small = 32_MiB;              // A driver, a shell or a server's client stays below this.
  Bytes largest_client = 96_MiB;     // Above it, a known client is compiling by itself.
  Bytes too_early_to_tell = 16_MiB;  // Every job passes through this size.

  // The parts of a job.
  Bytes smallest_part = 16_MiB;     // Unless it is a compiler, or memory is running out.
  Seconds part_idle_after = 200ms;  // With no sign of life, it may be waiting for another part,
  Bytes usual_swap = 100_MiB;       // and a large one gets a second more for each of these.
  int returns_before_tied = 2;      // Then it and the other are spilled, to run side by side.
  double waiting_share = 1.0 / 8;  // Of the capacity, for what cannot be parked of those that wait.
  Seconds long_pause = 1s;         // May have made a part miss a deadline.
  size_t parts_remembered = 64;    // Of each kind, as siblings.
  Bytes fuse_per_core =
      24_MiB;  // What a core can take before it is stopped, and some to park with.

  // Estimates.
  double largest_guess_share = 1.0 / 3;  // Of the capacity, so that small machines run several.
  double first_guess_spread = 4;         // Times the guess; more would be a surprise.
  double sibling_spread = 2;             // Times the largest sibling, likewise.
  double safe_spread = 2.5;  // Times the guess, for a growing job that had better not be evicted.
  double learned_allowance = 1.02;  // A peak varies a little from run to run,
  double learned_tolerance = 1.1;   // but a job that passes this much has changed.
  double outgrowth = 1.25;          // Expected of a job that has outgrown all we know of.
  double spread_kept = 0.5;         // Of how far earlier peaks lay above the last, with each build.
  double place_slack = 0.08;  // Of its peak: how far a job may be off its curve, and still on time.
  double estimate_life = 1.0 / 32;  // Of its work or size. Then a guess is made anew.
  double time_by_source = 0.3;      // Among siblings, time goes with this power of the source.
  double usual_mean_share = 0.7;    // Compilers average 0.5 to 0.75 of their peak.
  int enough_siblings = 9;
  int furthest_sibling = 48;
  Seconds waiting_guess_life = 30ms;     // A guess fades once the job stops growing: soon if it
  double waiting_guess_share = 1.0 / 8;  // only waits, and slowly if it computes. The shares are
  Seconds busy_guess_life = 500ms;       // of its work so far.
  double busy_guess_share = 1.0 / 3;
  double memory_per_thread = 0.7;  // Measured on nvcc, as is the next.
  double speed_per_thread = 0.4;
  double thread_doubt = 1.5;       // More threads than it was measured with are a gamble.
  Bytes size_per_second = 64_MiB;  // Size stands in for a length that is unknown.
  Seconds longest_cache_hit = 1s;
  double cache_hit_share = 0.25;  // Of the real compile's time, at most.

  // Admission.
  bool follow_curves = true;  // Otherwise a job is taken to be at its peak all its life.
  double bold_share = 0.85;   // Of a guess. Evicting a young compiler is cheap, and caution is not,
  double affordable_loss = 0.11;  // but only until this much of the work has been redone.
  double stagger = 0.9;           // Of the even spacing, between the starts of like jobs.
  double reconsider = 0.01;       // Of the shortest job's length: how long a refusal stands.
  Seconds late_samples = 80ms;  // A job that crosses the reserve in this cannot be paused in time.
  double contested_share = 0.25;  // Instances that claim less of the memory are no reason to wait.
  int shortlist = 16;             // How many of the most urgent jobs are weighed for a start.
  int reranked_per_lesson = 16;   // Each time that a job ends, and fewer when one has grown.
  int most_reranked = 64;         // At one go, however many wait.
  double rank_drift = 0.25;       // A job whose estimate has moved this much is ranked anew.

  // Pausing, parking and evicting.
  Seconds reaction_time = 40ms;   // A few samples, and the time that a signal takes.
  double lags_to_pause = 3;       // For this sample to be taken, the next, and the signals.
  Seconds longest_lag = 300ms;    // More is a hiccup, and says nothing of the next sample.
  Seconds overshoot_time = 10ms;  // A job passes its known peak this long before it shows.
  Seconds longest_pause = 10s;    // Then the job that runs may be waiting for the paused one.
  Bytes slowest_swap = 25_MiB;    // A second. A large job keeps its turn for that much longer.
  Seconds park_ahead = 250ms;     // Of growth, that each order makes room for.
  Seconds between_tries_to_move = 50ms;  // It doubles with each that moves nothing.
  int tries_to_move = 3;                 // Then the job is evicted, if room must be made.
  Bytes smallest_victim = 4_MiB;
  int evictions_before_alone = 3;
  Seconds others_turn_to_evict = 300ms;
  Seconds hopeless_stall = 8s;          // Stock Ninja lets a slow job finish,
  Seconds stall_before_narrowing = 1s;  // but with a way out there is no need to sit it out.
  Seconds compiler_tidy_time = 1s;      // From SIGTERM to SIGKILL.
  Seconds script_tidy_time = 3s;        // From SIGINT to SIGTERM, and again to SIGKILL.

  // Spilling.
  Bytes last_of_memory = 12_MiB;      // With less left, a job is about to be killed.
  double kept_share = 0.6;            // Of the memory. The rest caches the file and the job's code.
  double spill_before_narrowing = 2;  // Times the memory, that a tool with threads may reach.
  double spill_core_share = 0.01;     // A job that waits for the disk, and computes less than this
  Seconds hopeless_spill = 120s;      // for this long, would take days.

  // Verdicts.
  Seconds shortage_echo = 5s;            // nvcc goes on this long after a child is killed.
  Bytes smallest_kernel_victim = 8_MiB;  // The kernel kills the largest process that it may.
  double filled_share = 0.9;          // Of the capacity. Such a job gains nothing by being alone.
  double crowding_share = 0.1;        // Of the limit. Strangers with less are not to blame.
  Bytes kernel_size = 32_MiB;         // On a whole machine it is counted among them.
  double stranger_move_share = 0.02;  // Of the limit. Less is noise.
  Seconds stranger_patience = 30s;    // Strangers that stand still this long will not make room,
  Seconds longest_outwait = 600s;     // nor will those that stir for this long.
  int most_deaths = 20;               // Of one job, each time after the memory had come back.
  int64_t few_processes = 32768;      // A higher limit on processes is never the cause.
};

}  // namespace headroom
