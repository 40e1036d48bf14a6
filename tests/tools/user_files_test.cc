// The command line loses none of a user's files, and names what is amiss with a
// model.
#include <string>
#include <utility>

#include "core/io/tensor_file.h"
#include "portafilter.h"
#include "tests/support/status_matchers.h"
#include "tests/tools/command_line.h"

namespace portafilter {
namespace {

constexpr const char* kModel = " --net net --weights w --input X=x.npy ";

// Y = conv(X, W). The file `w` holds W and b, which are 2 and 3.
class UserFilesTest : public CommandLineTest {
 protected:
  void SetUp() override {
    files_.Write("net", R"(op { type: "Conv" input: ["X", "W", "b"] output: "Y"
                                arg { name: "kernel" i: 1 } })");
    files_.Write("init", R"(
        op { type: "ConstantFill" output: "X" arg { name: "shape" ints: 1 } }
        op { type: "ConstantFill" output: "b" arg { name: "shape" ints: 1 }
             arg { name: "value" f: 3 } }
        op { type: "ConstantFill" output: "W" arg { name: "value" f: 2 }
             arg { name: "shape" ints: [1, 1, 1, 1] } })");
    files_.Write("x.npy", Npy("<f4", "(1, 1, 1, 2)", BytesOf({1.F, 2.F})));
    ASSERT_EQ(Portafilter("run --net init --fetch b --output w").status, 0);
  }

  std::string Tensors(const std::string& file) const {
    const auto tensors = ReadTensorFile(files_.Path(file));
    if (!tensors.ok()) return StrCat(tensors.status());
    std::string text;
    for (const auto& [name, tensor] : *tensors) {
      text += StrCat(name, "=", StrJoin(*tensor.ToValues(), ","), ";");
    }
    return text;
  }
};

TEST_F(UserFilesTest, NoCommandOverwritesWhatItReads) {
  files_.Write("shapes", R"({"X": [1, 1, 1, 2]})");
  ASSERT_EQ(Shell("ln -s w soft && ln w hard && ln -s . here").status, 0);
  for (const char* command :
       {"run --output ", "profile --trace ", "grad --loss Y --output ",
        "optimize --output ", "optimize --output_weights "}) {
    for (const char* path : {"w", "./w", "soft", "hard", "here/w", "x.npy",
                             "shapes", "net", "init"}) {
      const std::string before = files_.Read(path);
      EXPECT_TRUE(Refuses(StrCat(command, path, kModel,
                                 "--init_net init --random_inputs shapes"),
                          "would overwrite"))
          << command << path;
      EXPECT_EQ(files_.Read(path), before) << command << path;
    }
  }
}

TEST_F(UserFilesTest, NoRedirectionAppendsToWhatItReads) {
  const std::string net = files_.Read("net");
  EXPECT_TRUE(Refuses("grad --net net --loss Y >>net", "would overwrite"));
  EXPECT_EQ(files_.Read("net"), net);
  EXPECT_TRUE(
      Refuses(StrCat("run", kModel, "--fetch W,b --output /dev/stdout >>w"),
              "would overwrite"));
  EXPECT_EQ(Tensors("w"), "W=2;b=3;");
}

TEST_F(UserFilesTest, StateIsUpdatedInPlaceIfNoTensorIsLost) {
  files_.Write("step", "op { type: 'Add' input: ['W', 'W'] output: 'W' }");
  const std::string step = "run --net step --input w --output w";
  EXPECT_TRUE(Refuses(step, "lose its tensor 'b'"));
  EXPECT_EQ(Portafilter(step + " --fetch b").status, 0);
  EXPECT_EQ(Portafilter(step + " --fetch b").status, 0);
  EXPECT_EQ(Tensors("w"), "W=8;b=3;");
}

TEST_F(UserFilesTest, OptimizeWritesBothFilesOrNeither) {
  files_.Write("kept", "old");
  for (const char* flags : {"--output_weights kept --output no/net",
                            "--output_weights no/w --output kept",
                            "--output_weights kept --output /dev/full",
                            "--output_weights kept >/dev/full",
                            "--output_weights fresh --output ."}) {
    EXPECT_TRUE(Refuses(StrCat("optimize", kModel, flags), "cannot write"))
        << flags;
    EXPECT_EQ(files_.Read("kept"), "old") << flags;
  }
}

TEST_F(UserFilesTest, OptimizeNeedsTwoFiles) {
  ASSERT_EQ(Shell("ln -s fresh dangling && ln -s . here && : >out").status, 0);
  for (const char* flags :
       {"fresh --output ./fresh", "fresh --output dangling",
        "here/fresh --output fresh", "out >out", "/dev/stdout"}) {
    EXPECT_TRUE(Refuses(StrCat("optimize", kModel, "--output_weights ", flags),
                        "are the same file"))
        << flags;
  }
}

TEST_F(UserFilesTest, ALogKeepsWhatItHolds) {
  ASSERT_EQ(Portafilter(StrCat("run", kModel, "--output y")).status, 0);
  for (const char* flags :
       {"/dev/stdout >>log", "/dev/stderr 2>>log >/dev/null",
        "/dev/fd/7 7>>log", "/proc/self/fd/1 >>log"}) {
    files_.Write("log", "earlier\n");
    Portafilter(StrCat("run --device cpu", kModel, "--output ", flags));
    EXPECT_EQ(files_.Read("log"), "earlier\n" + files_.Read("y")) << flags;
  }
  const Result between = Shell(StrCat("echo before; \"$PF\" run", kModel,
                                      "--output /dev/stdout; echo after"));
  EXPECT_EQ(between.out, "before\n" + files_.Read("y") + "after\n");
}

TEST_F(UserFilesTest, APipedTraceHoldsNothingElse) {
  const Result result =
      Portafilter(StrCat("profile", kModel, "--trace /dev/stdout"));
  EXPECT_TRUE(result.out.starts_with('{') && result.out.ends_with('}'))
      << result.out;
  EXPECT_TRUE(Holds(result.err, "Whole net"));
}

TEST_F(UserFilesTest, OneMessageListsEveryMissingOperator) {
  files_.Write("init", "op { type: 'NoFill' output: 'W' }");
  files_.Write("net", R"(
      op { type: "If" arg { name: "then_net" n { op { type: "Scan" }
          op { type: "Do" arg { name: "all" nets { op { type: "Deep" } } } } } } }
      op { type: "Scan" })");
  EXPECT_EQ(Portafilter("run --net net --init_net init").err,
            "portafilter: net: unknown operator type 'If'; "
            "unknown operator type 'Scan'; unknown operator type 'Do'; "
            "unknown operator type 'Deep'; "
            "init: unknown operator type 'NoFill'\n");
}

TEST_F(UserFilesTest, HintsAtASlipButNeverAtAnotherOperator) {
  for (const char* type : {"SubGradient", "Celu", "EluGradient", "Sinh", "Acos",
                           "Tan", "MinPool", "ResizeNearest3D"}) {
    EXPECT_EQ(Portafilter(StrCat("ops ", type)).err,
              StrCat("portafilter: unknown operator type '", type, "'\n"));
  }
  for (const auto& [slip, type] : {std::pair("SUM", "Sum"),
                                   {"Rellu", "Relu"},
                                   {"Sofmax", "Softmax"},
                                   {"MaxPolo", "MaxPool"}}) {
    EXPECT_TRUE(Refuses(StrCat("ops ", slip), StrCat("mean '", type, "'?")));
  }
}

TEST_F(UserFilesTest, AForgottenInputIsNamed) {
  for (const char* command :
       {"run", "run --optimize=false", "profile", "optimize", "gradcheck",
        "grad --loss Y --precision f16"}) {
    const Result result =
        Portafilter(StrCat(command, " --net net --init_net init"));
    EXPECT_EQ(result.status, 1) << command;
    EXPECT_TRUE(Holds(result.err, "add --input X=FILE")) << command;
    EXPECT_FALSE(Holds(result.err, "kernel")) << result.err;
  }
  files_.Write("x.npy", Npy("<f4", "(1,)", BytesOf({1.F})));
  EXPECT_TRUE(Refuses("run --net net --init_net init --input X=x.npy",
                      "the input has 1 axes"));
}

TEST_F(UserFilesTest, TypesHaveShortAndFullNames) {
  const auto output = [&](const std::string& arguments) {
    const Result result = Portafilter(arguments);
    EXPECT_EQ(result.status, 0) << result.err;
    return result.out;
  };
  for (const std::string& command :
       {StrCat("optimize", kModel, "--precision "),
        StrCat("run --net net --random_inputs X=1x1x1x2,W=1x1x1x1,b=1 "
               "--random_type ")}) {
    EXPECT_EQ(output(command + "float16"), output(command + "f16"));
    EXPECT_EQ(output(command + "BFloat16"), output(command + "bf16"));
    EXPECT_NE(output(command + "f16"), output(command + "bf16"));
  }
}

TEST_F(UserFilesTest, ShapesMayBeUtf16) {
  files_.Write("plain", R"({"X": [1, 1, 1, 2]})");
  std::string wide = "\xff\xfe";
  for (const char letter : files_.Read("plain")) wide += {letter, '\0'};
  files_.Write("wide", wide);
  const std::string run = "run --net net --weights w --random_inputs ";
  const Result result = Portafilter(run + "wide");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out, Portafilter(run + "plain").out);
}

TEST_F(CommandLineTest, PrintsItsVersion) {
  const Result result = Portafilter("--version");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "portafilter " PF_VERSION "\n");
}

}  // namespace
}  // namespace portafilter
