#include "config.h"

#include "cli/commands.h"
#include "support/file.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    Options options = parse_options(argc, argv);

    if (options.help)
        print_help(options.command);
    else if (options.version)
        printf("%s (LLVM %s)\n", PACKAGE_STRING, LLVM_VERSION_FOUND);
    else
        options.command->run(&options);
    outputs_commit();
    options_free(&options);
    return EXIT_SUCCESS;
}
