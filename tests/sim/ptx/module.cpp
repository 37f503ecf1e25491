// Reads the top level of a PTX file.
#include "ptx/module.hpp"

#include <cstdlib>
#include <cstring>

#include "fault.hpp"

namespace sim {
namespace {

std::vector<Variable> parse_parameters(Lexer& lexer) {
    std::vector<Variable> parameters;
    if (!lexer.accept("(")) return parameters;
    while (!lexer.accept(")")) {
        lexer.expect(".param");
        parameters.push_back(parse_variable(lexer));
        lexer.accept(",");
    }
    return parameters;
}

Extent parse_extent(Lexer& lexer) {
    Extent extent{1, 1, 1};
    for (unsigned& side : extent) {
        side = lexer.next_integer();
        if (!lexer.accept(",")) break;
    }
    return extent;
}

void parse_function(Lexer& lexer, Module& module) {
    Function function;
    function.results = parse_parameters(lexer);
    const std::string_view name = lexer.next();
    function.parameters = parse_parameters(lexer);
    while (lexer.peek() != "{") {
        const std::string_view word = lexer.next();
        if (word == ";") {
            module.functions.emplace(name, std::move(function));
            return;
        }
        if (word == ".maxntid") function.max_threads = parse_extent(lexer);
        if (word == ".reqntid") function.required_threads = parse_extent(lexer);
        if (word == ".reqnctapercluster") function.required_cluster = parse_extent(lexer);
        if (word == ".pragma") lexer.skip_past(";");
    }
    function.body = lexer.rest();
    lexer.skip_braces();
    module.functions[name] = std::move(function);
}

}  // namespace

Module::Module(std::string ptx) : text(std::move(ptx)) {
    Lexer lexer(text.c_str());
    while (!lexer.peek().empty()) {
        const std::string_view word = lexer.next();
        if (word == ".entry" || word == ".func") {
            parse_function(lexer, *this);
        } else if (word == ".global" || word == ".const" || word == ".shared") {
            const Variable variable = parse_variable(lexer);
            (word == ".shared" ? shared : globals)[variable.name] = variable;
            lexer.expect(";");
        } else if (word == ".target") {
            target = static_cast<int>(std::strtol(lexer.rest() + std::strlen("sm_"), nullptr, 10));
            arch_specific = lexer.peek().ends_with('a');
            lexer.skip_line();
        } else if (word == ".version" || word == ".address_size" || word == ".file") {
            lexer.skip_line();
        } else if (word == ".section") {
            lexer.next();
            lexer.skip_braces();
        } else if (word == ".pragma") {
            lexer.skip_past(";");
        } else if (word != ".visible" && word != ".extern" && word != ".weak") {
            fail(FaultCode::kInvalidPtx, kAnyLane, "unknown directive %s", std::string(word).c_str());
        }
    }
}

}  // namespace sim
