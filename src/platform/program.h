// What the `ninja` program asks of the system about itself and its surroundings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace headroom {

// If stdout were closed, the next file opened would take its number, and status lines would end
// up in a log. The stand-ins close on exec, so commands inherit what we did.
void OccupyClosedStandardStreams();

bool IsStdoutTerminal();
size_t StdoutColumns();    // Zero if unknown.
int64_t StdoutIdentity();  // Tells one file, pipe or terminal from another.
// Of the processes that share a stdout, one at a time can have the floor.
bool TakeFloorOfStdout();
void YieldFloorOfStdout();
// Waits until all is written. If stdout is broken, the text is dropped.
void WriteToStdout(std::string_view text);

// Errors are the system's reason alone.
Result<> ChangeDirectory(const std::string& path);
Result<std::string> WorkingDirectory();

int OwnPid();
int OwnProcessGroup();
int OwnSession();
std::string_view OwnVariable(const char* name);  // Empty if it is unset.
void AdoptOrphans();                             // Those of our descendants become our children.
// For a process that will start no other: takes all the descriptors that it may have, and lives on
// when nobody reads what it prints.
void PrepareToServe();

// Starts a program from PATH and forgets it. Nothing says whether that worked.
void StartAndForget(std::string program, std::string argument);

// Runs a shell command, and returns the first line that it prints.
std::string FirstLineFrom(const std::string& command);

double LoadAverage();  // Over the last minute; zero if unknown.
int DescriptorLimit();
bool CanOpenDescriptors(int count);

}  // namespace headroom
