// confine docker|no-ptrace COMMAND...
//
// Runs a command under a seccomp filter that refuses what Docker's default profile refuses to a
// container without capabilities, as far as that bears on memory and processes; or ptrace as well.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REFUSE(call, error) \
  BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | (error))

int main(int count, char** arguments) {
  if (count < 3) return 2;
  const unsigned ptrace = strcmp(arguments[1], "no-ptrace") == 0 ? SYS_ptrace : SYS_kcmp;
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
      REFUSE(ptrace, EPERM),
      REFUSE(SYS_bpf, EPERM),
      REFUSE(SYS_clone3, ENOSYS),
      REFUSE(SYS_io_uring_setup, EPERM),
      REFUSE(SYS_kcmp, EPERM),
      REFUSE(SYS_mount, EPERM),
      REFUSE(SYS_move_pages, EPERM),
      REFUSE(SYS_perf_event_open, EPERM),
      REFUSE(SYS_pidfd_getfd, EPERM),
      REFUSE(SYS_process_madvise, EPERM),
      REFUSE(SYS_setns, EPERM),
      REFUSE(SYS_swapon, EPERM),
      REFUSE(SYS_unshare, EPERM),
      REFUSE(SYS_userfaultfd, EPERM),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return 125;
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) return 125;
  execvp(arguments[2], arguments + 2);
  return 127;
}
