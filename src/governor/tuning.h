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

  // Thrashing: running from code that is evicted as fast as it is read.
  Seconds thrash_window = 750ms;
  double near_limit_share = 1.0 / 3;  // With more of the limit left, faults are only reading.
  double thrash_stall_share = 0.6;    // Thrashing holds PSI at 70%; copying files reaches 27%.
  double thrash_refaults = 5000;      // A second. Reading files again refaults too, but only
  double thrash_major_faults = 200;   // evicted code also faults this often.
  double slow_disk_share = 0.4;       // Of both the stall and the faults, on a slow disk.
  double stuck_core_share = 1.0 / 8;  // A thrashing job that computes less than this is stuck.
  double hidden_limit_step = 0.8;     // Of what jobs held, after a stall or a second kill.
  Seconds lesson_lifetime = 120s;     // A stranger may have caused it, so a limit is tested again.

  // Watching.
  Seconds fastest_sample = 5ms;
  Seconds usual_sample = 100ms;  // Often enough to catch peaks,
  Seconds sample_per_job = 8ms;  // and rarely enough to cost well under 1% of a core.
  Seconds slowest_sample = 600ms;
  double stale_share = 1.0 / 32;  // Of a job's work. Then its sample and its guess are renewed.
  Seconds reaction_time = 40ms;   // A few samples, and the time that a signal takes.
  double lags_to_pause = 3;       // For this sample to be taken, the next, and the signals.
  Bytes sprint_per_core = 2_GiB;  // A second: about as fast as a core touches new pages.
  double huge_page_speed = 3;     // Times that, where the kernel hands out huge ones.
  double sprinting_cores = 4;     // More seldom break into a sprint at once.
  Bytes fuse_per_core = 24_MiB;   // What a core takes before it is stopped, and some to park with.
  Seconds smoothing = 150ms;      // Growth and load are averaged over about this long.
  Seconds exit_echo = 300ms;      // A process stays charged this long after it shows no size.

  // What a job is doing.
  Bytes trifle = 4_MiB;              // Less is not worth parking, or evicting a job for.
  Bytes noticeable = 16_MiB;         // Every job passes through this size, so it tells nothing.
  Bytes largest_client = 96_MiB;     // Above it, a server's client is compiling by itself.
  double waiting_core_share = 0.25;  // A job that wants less of a core than this only waits.
  Seconds idle_after = 10s;          // With no sign of life, it is a server or blocked.
  Seconds part_idle_after = 200ms;   // A part may be waiting for another part.
  Bytes usual_swap = 100_MiB;        // A second. A large job keeps its turn that much longer.
  Seconds brief = 1s;  // A cache hit takes no longer, and a pause this short misses no deadline.

  // Estimates.
  double largest_guess_share = 1.0 / 3;  // Of the capacity, so that small machines run several.
  double guess_spread = 2;  // Times the siblings, and its square times a first guess, at worst.
  double learned_allowance = 1.02;  // A peak varies a little from run to run,
  double tolerance = 0.1;       // but sizes or lengths that are this far apart are not the same.
  double outgrowth = 1.25;      // Expected of a job that has outgrown all we know of.
  double time_by_source = 0.3;  // Among siblings, time goes with this power of the source.
  int enough_siblings = 9;
  double memory_per_thread = 0.7;  // Measured on nvcc, as is the next.
  double speed_per_thread = 0.4;
  Bytes size_per_second = 64_MiB;  // Size stands in for a length that is unknown.

  // Admission.
  double guess_share = 0.5;       // Of a guess, that is planned on while the disk is idle.
  double known_share = 0.85;      // Likewise of a size that is known.
  double busy_disk = 0.85;        // At this load, nothing is overbooked.
  Seconds disk_memory = 30s;      // The load is averaged over about this long.
  double stagger = 0.9;           // Of the even spacing, between the starts of like jobs.
  double contested_share = 0.25;  // Instances that claim less of the memory are no reason to wait.

  // Relief.
  Seconds park_ahead = 250ms;      // Of growth, that each order makes room for.
  int tries = 3;                   // To park a job, or to evict it, before the next step is taken.
  double waiting_share = 1.0 / 8;  // Of the capacity, for what cannot be parked of held parts.
  Seconds tidy_time = 3s;          // For a job that we end, before it is ended more harshly.
  Seconds hopeless_stall = 8s;     // Stock Ninja lets a slow job finish, so this is long.
  Bytes last_of_memory = 12_MiB;   // With less left, a job is about to be killed.
  double kept_share = 0.6;         // Of the memory, by a spilled job. The rest caches its file.
  double spill_core_share = 0.01;  // A spilled job that computes less than this
  Seconds hopeless_spill = 120s;   // for this long would take days.

  // Verdicts.
  Seconds shortage_echo = 5s;         // nvcc goes on this long after a child is killed.
  double low_share = 0.15;            // Of the limit left. earlyoom acts at a tenth.
  double crowding_share = 0.1;        // Of the limit. Strangers with less are not to blame.
  double stranger_move_share = 0.02;  // Of the limit. Less is noise.
  Seconds stranger_patience = 30s;    // Strangers that stand still this long will not make room.
  int most_deaths = 20;               // Of one job, each time after the memory had come back.
  int64_t few_processes = 32768;      // A higher limit on processes is never the cause.
};

}  // namespace headroom
